"""Keeps DDP from mistaking Rondo for Gloo.

PyTorch files a group that it has shrunk, or for which Gloo was asked, under Gloo. DDP's logger then reads the backend's
memory as if it were Gloo's class, and crashes.
"""

import functools
from typing import Any

from torch.distributed import ProcessGroup
from torch.nn.parallel import DistributedDataParallel


@functools.cache
def guard_logger() -> None:
    initialise = DistributedDataParallel._ddp_init_helper

    @functools.wraps(initialise)
    def initialise_safely(self: Any, *positional: Any, **named: Any) -> Any:
        group = self.process_group
        if not _passes_for_gloo(group):
            return initialise(self, *positional, **named)
        # Meanwhile the group states the rank and size that it began with, which only the logger asks for.
        group._set_default_backend(ProcessGroup.BackendType.UNDEFINED)
        try:
            return initialise(self, *positional, **named)
        finally:
            group._set_default_backend(ProcessGroup.BackendType.GLOO)

    DistributedDataParallel._ddp_init_helper = initialise_safely


def _passes_for_gloo(group: Any) -> bool:
    if not isinstance(group, ProcessGroup) or group._get_backend_name() != "gloo":
        return False
    backends = (group._get_backend(each) for each in group._device_types)
    return any(type(getattr(each, "wrapped_pg", each)).__name__ == "RondoBackend" for each in backends)
