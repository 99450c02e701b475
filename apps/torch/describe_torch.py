"""Writes what CMakeLists.txt must know of the installed PyTorch to the file that the argument names."""

import sys
from pathlib import Path

try:
    import torch
    from torch.utils import cpp_extension
except ImportError as error:
    sys.exit(f"{error}: install PyTorch and setuptools first, and give pip the option --no-build-isolation")

if torch.__version__ < "2.11.0.dev0" or not torch.distributed.is_available():
    sys.exit(f"Rondo needs PyTorch 2.11 or later with torch.distributed, and this is {torch.__version__}")

libraries = Path(torch.__file__).parent / "lib"
facts = {
    "version": torch.__version__,
    "has_cuda": torch.version.cuda is not None,
    "include_folders": ";".join(folder for folder in cpp_extension.include_paths() if Path(folder).is_dir()),
    "libraries": ";".join(str(libraries / f"lib{name}.so") for name in ("c10", "torch_cpu", "torch_python")),
}
Path(sys.argv[1]).write_text("".join(f"set(torch_{name} [[{value}]])\n" for name, value in facts.items()))
