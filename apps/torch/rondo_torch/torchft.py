"""A process group for torchft, which must be installed."""

from typing import Any

import torch
from torch import distributed
from torchft.process_group import ProcessGroupWrapper

from . import _groups

__all__ = ["ProcessGroupRondo"]


class ProcessGroupRondo(ProcessGroupWrapper):  # type: ignore[misc]
    """Takes the place of `torchft.ProcessGroupGloo`, with the same arguments."""

    def _create_pg(self, store: Any, rank: int, world_size: int) -> Any:
        kind = distributed.ProcessGroup.BackendType.CUSTOM
        group = distributed.ProcessGroup(store, rank, world_size)
        group._set_default_backend(kind)
        backend = _groups.join("rondo", store, rank, world_size, self._timeout)
        for device in ("cpu", "cuda"):
            group._register_backend(torch.device(device), kind, backend)
        return group

    def getBackendName(self) -> str:
        return "torchft-rondo"
