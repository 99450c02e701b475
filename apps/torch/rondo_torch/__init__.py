"""Rondo as the backend "rondo" of torch.distributed. PyTorch finds it by itself: there is nothing to import.

Every `import torch` runs this file, while torch is still incomplete. So it must be quick, must not raise, and must not
import torch at its top level.
"""

import os
import warnings
from datetime import timedelta
from typing import Any

__all__ = ["recover"]


def recover(group: Any = None, timeout: timedelta | None = None) -> list[int | None]:
    """Goes on, in the same process group, with the ranks that are still there. Nobody has to name the dead.

    All survivors call it, usually after an operation has failed. A group that has not failed is aborted first, so that
    the other ranks notice. Ranks that are not proven dead are waited for until `timeout`, by default the default
    group's. The survivors keep their order, and are numbered from 0.

    Returns the new rank of each old one, or None for one that is gone. Raises DistBackendError on a rank that is left
    out. It needs PyTorch 2.14.
    """
    from ._groups import recover_in_place

    return recover_in_place(group, timeout)


def _create_backend(group: Any, _options: object) -> Any:
    from ._groups import create_backend

    return create_backend("rondo", group)


def _register() -> None:
    """The entry point."""
    try:
        from torch import distributed

        if not distributed.is_available():
            return
        distributed.Backend.register_backend("rondo", _create_backend, extended_api=True, devices=["cpu", "cuda"])
        if os.environ.get("RONDO_REPLACE_GLOO"):
            from ._gloo import replace_if_asked

            replace_if_asked()
    except Exception as error:
        warnings.warn(f"The Rondo backend could not register itself: {error!r}", stacklevel=2)
