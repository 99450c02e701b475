#!/usr/bin/env bash
# A PyTorch that was built for CUDA finds all that it needs in libnccl.so.2, and can tell that it is Rondo's.
# CUDA_TORCH_PYTHON names the interpreter that has it. No GPU is needed.
set -euo pipefail
source "$(dirname "$0")/symbols.bash"

library=$(realpath "$1/..")/apps/nccl/libnccl.so.2
python=${CUDA_TORCH_PYTHON:-python3}
[[ -e $library ]] || { echo "skipped: libnccl.so.2 needs CUDA's toolkit and nccl.h" && exit 77; }
if ! nvidia=$("$python" -c 'import torch, nvidia.nccl; print(nvidia.nccl.__path__[0])'); then
  [[ -z ${CUDA_TORCH_PYTHON:-} ]]
  echo "skipped: $python lacks PyPI's PyTorch; set CUDA_TORCH_PYTHON" && exit 77
fi

echo "== what PyTorch imports"
for client in "$nvidia"/../../torch/{,lib/}*.so; do
  # This one's ncclEp… functions are from another library of NVIDIA's.
  nm --dynamic --undefined-only --just-symbols "$client" | sed -nE '/^ncclEp/d; /^p?nccl/p'
done | require_exported_by "$library"
echo "== what its nccl.h declares"
declared_in "$nvidia/include/nccl.h" | require_exported_by "$library"
echo "== what NVIDIA's library exports"
exported_by "$nvidia/lib/libnccl.so.2" | grep -v 'Internal$' | require_exported_by "$library"

echo "== preloaded, it answers and says so"
ask='import ctypes, torch; ctypes.CDLL("libnccl.so.2").ncclGetVersion(ctypes.byref(ctypes.c_int()))'
LD_BIND_NOW=1 LD_PRELOAD=$library NCCL_DEBUG=VERSION "$python" -c "$ask" | grep -E '^NCCL version [0-9.]+\+rondo$'
