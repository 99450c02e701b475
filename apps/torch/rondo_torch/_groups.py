"""Makes the backends of process groups, and updates PyTorch's tables of ranks when one recovers."""

from datetime import timedelta
from typing import Any

import torch
from torch import distributed
from torch.distributed import distributed_c10d

from . import _loading


def _backend_of(group: Any) -> Any:
    """The group's Rondo backend, or None."""
    backends = (group._get_backend(device) for device in group._device_types)
    unwrapped = (getattr(each, "wrapped_pg", each) for each in backends)
    return next((each for each in unwrapped if isinstance(each, _loading.load().RondoBackend)), None)


def join(name: str, store: Any, rank: int, size: int, timeout: timedelta, waits_for_reconfigure: bool = False) -> Any:
    """For a group of which nothing else is known."""
    native = _loading.load()
    setup = native.GroupSetup(name, store, rank, size, timeout, [], not distributed.is_initialized())
    return native.RondoBackend.unformed(setup) if waits_for_reconfigure else native.RondoBackend.join(setup)


def create_backend(name: str, group: Any) -> Any:
    """`group` is PyTorch's _DistributedBackendOptions."""
    member = (name, group.store, group.group_rank, group.group_size, group.timeout)
    ranks = list(group.global_ranks_in_group)
    waits_for_reconfigure = getattr(group, "enable_reconfigure", False)
    if not ranks or waits_for_reconfigure:
        return join(*member, waits_for_reconfigure)

    native = _loading.load()
    setup = native.GroupSetup(*member, ranks, False)
    world = _backend_of(distributed.group.WORLD)
    if world is None or not world.is_formed():
        return native.RondoBackend.join(setup)
    return world.subgroup(setup, ranks, "new")


def list_ranks_of_world() -> None:
    """PyTorch does not notice that the default group has changed its size."""
    if (world := distributed.group.WORLD) is not None:
        distributed_c10d._world.pg_group_ranks[world] = {each: each for each in range(world.size())}


def recover_in_place(group: Any, timeout: timedelta | None) -> list[int | None]:
    if not hasattr(distributed.ProcessGroup, "reconfigure"):
        raise NotImplementedError(
            f"A process group of PyTorch {torch.__version__} cannot change its size: use 2.14, or shrink_group"
        )
    if group == distributed.GroupMember.NON_GROUP_MEMBER:
        raise ValueError("This rank is not a member of the group")
    if group is not None and not isinstance(group, distributed.ProcessGroup):
        raise TypeError(f"group must be a ProcessGroup, not {type(group).__name__}")
    group = group or distributed_c10d._get_default_group()
    backend = _backend_of(group)
    if backend is None or any(group._get_backend(each) is not backend for each in group._device_types):
        raise ValueError("Only a group that runs on Rondo alone can recover, without TORCH_DISTRIBUTED_DEBUG=DETAIL")
    new_ranks = [None if each < 0 else each for each in backend.recover(timeout)]
    survivors = {old: new for old, new in enumerate(new_ranks) if new is not None}

    # For each group, these map global ranks to its own.
    tables = distributed_c10d._world.pg_group_ranks
    if group == distributed.group.WORLD:
        for other, ranks in tables.items():
            tables[other] = {survivors[each]: own for each, own in ranks.items() if each in survivors}
        list_ranks_of_world()
    elif group in tables:
        tables[group] = {each: survivors[own] for each, own in tables[group].items() if own in survivors}
    return new_ranks
