"""RONDO_REPLACE_GLOO: whoever asks PyTorch for Gloo gets Rondo."""

import functools
import logging
import os
import warnings
from typing import Any

from torch import distributed
from torch.distributed import distributed_c10d

from . import _ddp, _groups, _loading

_REAL = distributed_c10d.ProcessGroupGloo


@functools.cache
def _begin_replacing() -> None:
    _ddp.guard_logger()
    # Some programs call these on a group's backend.
    for name in ("create_device", "create_default_device"):
        setattr(_loading.load().RondoBackend, name, staticmethod(getattr(_REAL, name)))
    logging.getLogger(__package__).warning("RONDO_REPLACE_GLOO is set, so Gloo's process groups run on Rondo")


class _LikeGloo(type):
    """Libraries such as vLLM call Gloo's class themselves, as older versions of PyTorch do."""

    def __call__(
        cls,
        store: Any,
        rank: int,
        size: int,
        timeout: Any = distributed.constants.default_pg_timeout,
        enable_reconfigure: bool = False,
        *,
        options: Any = None,
    ) -> Any:
        if isinstance(timeout, _REAL._Options):
            options = timeout
        if options is not None:
            timeout, enable_reconfigure = options._timeout, getattr(options, "enable_reconfigure", False)
        _begin_replacing()
        return _groups.join("gloo", store, rank, size, timeout, enable_reconfigure)

    def __instancecheck__(cls, instance: Any) -> bool:
        if isinstance(instance, _REAL):
            return True
        is_backend = isinstance(instance, _REAL.__base__)
        return is_backend and isinstance(instance, _loading.load().RondoBackend) and instance.name() == "gloo"

    def __getattr__(cls, name: str) -> Any:
        return getattr(_REAL, name)


class ProcessGroupGloo(metaclass=_LikeGloo):
    """Stands in for PyTorch's class."""


def _create_backend(group: Any, _options: object) -> Any:
    _begin_replacing()
    return _groups.create_backend("gloo", group)


def replace_if_asked() -> None:
    given = os.environ["RONDO_REPLACE_GLOO"]
    answer = given.strip().strip("\"'").strip().lower()
    if answer not in ("1", "true", "yes", "on"):
        if answer not in ("0", "false", "no", "off", ""):
            warnings.warn(f"RONDO_REPLACE_GLOO={given!r} is neither 1 nor 0, so Gloo is not replaced", stacklevel=2)
        return
    distributed.ProcessGroupGloo = distributed_c10d.ProcessGroupGloo = ProcessGroupGloo
    # Where Gloo is a backend like any other, Rondo also learns the ranks of each group, and can share one port.
    if hasattr(distributed_c10d, "_register_builtin_gloo_backend"):
        distributed.Backend.register_backend(
            "gloo",
            _create_backend,
            extended_api=True,
            devices=distributed.Backend.backend_capability["gloo"],
            _backend_type=distributed.ProcessGroup.BackendType.GLOO,
        )
