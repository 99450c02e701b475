"""Every operation's values, against what one process computes from all ranks' inputs."""

import functools
import itertools

import pytest
import torch
import torch.distributed as dist
from ranks import on_ranks, run, same
from torch.distributed import ReduceOp

INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
TYPES = [torch.bool, *INTEGERS, *FLOATS, torch.complex64, torch.complex128]
# Empty, within one message, and many chunks.
ROWS = [0, 5, 40_001]


def sample(seed, rows, dtype=torch.float32):
    """Small whole numbers, so that the order of a reduction does not matter."""
    generator = torch.Generator().manual_seed(seed)
    real, imaginary = torch.randint(-3, 4, (2, rows, 3), generator=generator)
    if dtype == torch.bool:
        return real > 0
    return (real + 1j * imaginary if dtype.is_complex else real).to(dtype)


def strided(tensor):
    return torch.empty(*reversed(tensor.shape), 2, dtype=tensor.dtype)[..., 0].t().copy_(tensor)


def cases(types=(torch.float32, torch.int16, torch.bool)):
    """Each has `value(seed)`, `layout(tensor)` for a copy in the layout under test, and `blank()` for an output."""
    for dtype, rows, layout in itertools.product(types, ROWS, [torch.clone, strided]):

        def value(seed, extra=0, dtype=dtype, rows=rows):
            return sample(seed, rows + extra, dtype)

        def blank(extra=0, blocks=1, value=value, layout=layout):
            return layout(torch.cat([value(99, extra)] * blocks))

        yield value, layout, blank


def total(tensors):
    return functools.reduce(torch.add, tensors)


@on_ranks()
def test_every_reduction_of_every_type(rank, size):
    ordered = {ReduceOp.PRODUCT: torch.mul, ReduceOp.MIN: torch.minimum, ReduceOp.MAX: torch.maximum}
    bitwise = {ReduceOp.BAND: torch.bitwise_and, ReduceOp.BOR: torch.bitwise_or, ReduceOp.BXOR: torch.bitwise_xor}
    for dtype in TYPES:
        ops = {ReduceOp.SUM: torch.add}
        if not dtype.is_complex:
            ops |= ordered if dtype in FLOATS else ordered | bitwise
        for (op, function), (value, layout, _) in itertools.product(ops.items(), cases([dtype])):
            data = layout(value(rank))
            dist.all_reduce(data, op)
            same(data, functools.reduce(function, map(value, range(size))))


@on_ranks()
def test_types_that_torch_cannot_add(rank, size):
    for dtype in [torch.uint16, torch.uint32, torch.uint64, torch.float8_e4m3fn]:
        data = sample(rank, 9).abs().to(dtype)
        dist.all_reduce(data)
        same(data.double(), total(sample(r, 9).abs().double() for r in range(size)))


@on_ranks()
def test_a_sum_of_bools_is_a_valid_bool(rank, size):
    data = torch.ones(4, dtype=torch.bool)
    dist.all_reduce(data)
    assert data.view(torch.uint8).tolist() == [1] * 4


@on_ranks(4)
def test_average_and_premultiplied_sum(rank, size):
    for value, layout, blank in cases(FLOATS):
        data = layout(value(rank))
        dist.all_reduce(data, ReduceOp.AVG)
        torch.testing.assert_close(data, total(map(value, range(size))) / size, atol=0.02, rtol=0)
        expected = total(value(r) * (r + 0.5) for r in range(size))
        for factor in [rank + 0.5, torch.tensor([rank + 0.5])]:
            data = layout(value(rank))
            dist.all_reduce(data, dist._make_nccl_premul_sum(factor))
            same(data, expected)
        whole, part = layout(torch.cat([value(rank)] * size)), blank()
        dist.reduce_scatter_single(part, whole, dist._make_nccl_premul_sum(rank + 0.5))
        same(part, expected)
        same(whole, torch.cat([value(rank)] * size))
    data = torch.tensor([rank, -rank], dtype=torch.int16)
    dist.all_reduce(data, ReduceOp.AVG)
    assert data.tolist() == [1, -1]


@on_ranks()
def test_broadcast(rank, size):
    for value, layout, _ in cases(TYPES):
        data = layout(value(rank))
        dist.broadcast(data, 1)
        same(data, value(1))


@on_ranks()
def test_reduce(rank, size):
    for value, layout, _ in cases([torch.float32, torch.int16, torch.complex64]):
        data = layout(value(rank))
        dist.reduce(data, 2)
        same(data, total(map(value, range(size))) if rank == 2 else value(rank))


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("slope", [0, 2], ids=["even", "uneven"])
def test_lists_of_blocks(size, slope):
    def body(rank, size):
        ranks = range(size)
        for value, layout, blank in cases():
            found = [blank(slope * r) for r in ranks]
            dist.all_gather(found, layout(value(rank, slope * rank)))
            same(found, [value(r, slope * r) for r in ranks])

            found = blank(slope * rank)
            dist.reduce_scatter(found, [layout(value(10 * rank + r, slope * r)) for r in ranks])
            same(found, total(value(10 * r + rank, slope * rank) for r in ranks))

            blocks = [value(10 * rank + r, slope * (rank + 2 * r)) for r in ranks]
            expected = [value(10 * r + rank, slope * (r + 2 * rank)) for r in ranks]
            found = [blank(slope * (r + 2 * rank)) for r in ranks]
            dist.all_to_all(found, list(map(layout, blocks)))
            same(found, expected)

            found = layout(torch.zeros_like(torch.cat(expected)))
            splits = [list(map(len, expected)), list(map(len, blocks))] if slope else []
            dist.all_to_all_single(found, layout(torch.cat(blocks)), *splits)
            same(found, torch.cat(expected))

    run(body, size)


@on_ranks()
def test_single_tensor_forms(rank, size):
    for value, layout, blank in cases():
        everyone = torch.cat([value(r) for r in range(size)])
        found = blank(blocks=size)
        dist.all_gather_single(found, layout(value(rank)))
        same(found, everyone)

        if hasattr(dist, "gather_single"):
            found = blank(blocks=size) if rank == 1 else None
            dist.gather_single(layout(value(rank)), found, 1)
            same(found, everyone if rank == 1 else None)

        found = blank()
        dist.reduce_scatter_single(found, layout(torch.cat([value(10 * rank + r) for r in range(size)])))
        same(found, total(value(10 * r + rank) for r in range(size)))


@on_ranks()
def test_in_place_forms(rank, size):
    whole = torch.zeros(size, 4)
    whole[rank] = rank + 1
    dist.group.WORLD._allgather_base(whole.view(-1), whole[rank]).wait()
    same(whole, torch.arange(1.0, size + 1)[:, None].expand(size, 4))
    dist.group.WORLD._reduce_scatter_base(whole[rank], whole.view(-1)).wait()
    same(whole[rank], torch.full([4], size * (rank + 1.0)))
    data = torch.arange(size) + 10 * rank
    dist.all_to_all_single(data, data)
    same(data, torch.arange(size) * 10 + rank)


@on_ranks()
def test_gather_and_scatter(rank, size):
    for value, layout, blank in cases():
        found = [blank() for _ in range(size)] if rank == 1 else None
        dist.gather(layout(value(rank)), found, 1)
        same(found, [value(r) for r in range(size)] if rank == 1 else None)

        found = blank()
        dist.scatter(found, [layout(value(r)) for r in range(size)] if rank == 2 else None, 2)
        same(found, value(rank))


@on_ranks()
def test_coalesced_forms(rank, size):
    def parts(seed):
        return [sample(seed + rows, rows) for rows in (2, 0, 7, 30_000)]

    everyone = [parts(r) for r in range(size)]
    sums = [total(column) for column in zip(*everyone, strict=True)]
    found = [[torch.zeros_like(each) for each in parts(0)] for _ in range(size)]
    dist.group.WORLD.allgather_coalesced(found, parts(rank)).wait()
    same(found, everyone)

    for device in [None, torch.device("cpu")]:
        found = list(map(strided, parts(rank)))
        with dist._coalescing_manager(device=device):
            for each in found:
                dist.all_reduce(each)
        same(found, sums)

        found = [torch.zeros(size * len(each), 3) for each in sums]
        with dist._coalescing_manager(device=device):
            for whole, own in zip(found, parts(rank), strict=True):
                dist.all_gather_single(whole, own)
        same(found, [torch.cat(column) for column in zip(*everyone, strict=True)])

        shares = list(map(torch.zeros_like, sums))
        with dist._coalescing_manager(device=device):
            for share, whole in zip(shares, found, strict=True):
                dist.reduce_scatter_single(share, whole)
        same(shares, [size * each for each in parts(rank)])

    found = parts(rank)
    with dist._coalescing_manager(device=torch.device("cpu")):
        for each in found:
            dist.broadcast(each, 1)
    same(found, parts(1))


@on_ranks()
def test_sparse_sum(rank, size):
    def dense(r):
        return sample(r, 8) * (torch.arange(8) % 3 < r)[:, None]

    for sparse_dimensions in [1, 2]:
        data = dense(rank).to_sparse(sparse_dimensions)
        dist.all_reduce(data)
        same(data.to_dense(), total(map(dense, range(size))))


@on_ranks()
def test_messages(rank, size):
    after, before = (rank + 1) % size, (rank - 1) % size
    for value, layout, blank in cases():
        found = [blank(), blank(1)]
        batch = [
            dist.P2POp(dist.isend, layout(value(rank)), after, tag=1),
            dist.P2POp(dist.isend, layout(value(rank, 1)), after, tag=2),
            dist.P2POp(dist.irecv, found[1], before, tag=2),
            dist.P2POp(dist.irecv, found[0], before, tag=1),
        ]
        for work in dist.batch_isend_irecv(batch):
            work.wait()
        same(found, [value(before), value(before, 1)])

        if rank == 0:
            dist.send(layout(value(7)), 2)
        elif rank == 2:
            dist.recv(found[0], 0)
            same(found[0], value(7))


@on_ranks(4)
def test_subgroups_and_objects(rank, size):
    groups = [dist.new_group([0, 2]), dist.new_group([1, 3]), dist.new_group([3])]
    data = torch.tensor([10**rank])
    dist.all_reduce(data, group=groups[rank % 2])
    assert data.item() == [101, 1010][rank % 2]
    dist.destroy_process_group(groups[rank % 2])
    found = [None] * size
    dist.all_gather_object(found, {"name": "x" * rank})
    assert found == [{"name": "x" * r} for r in range(size)]


@on_ranks(2)
def test_copies_are_hidden_from_autograd(rank, size):
    leaf = strided(sample(rank, 4)).requires_grad_()
    dist.all_reduce(leaf)
    same(leaf.detach(), sample(0, 4) + sample(1, 4))
    with torch.inference_mode():
        data = strided(sample(rank, 100_000))
        work = dist.all_reduce(data, async_op=True)
    work.wait()
    same(data, sample(0, 100_000) + sample(1, 100_000))


@on_ranks(2)
def test_bad_calls_fail_alone(rank, size):
    ones = torch.ones

    def coalesce_a_bad_call():
        with dist._coalescing_manager(device=torch.device("cpu")):
            dist.all_reduce(ones(2).bool(), ReduceOp.AVG)

    for text, call in {
        "does not apply to float32": lambda: dist.all_reduce(ones(2), ReduceOp.BAND),
        "avg does not apply to bool": lambda: dist.all_reduce(ones(2).bool(), ReduceOp.AVG),
        "max does not apply to complex": lambda: dist.reduce(ones(2).cfloat(), 0, ReduceOp.MAX),
        "pre-multiplied sum does not apply": lambda: dist.all_reduce(ones(2).int(), dist._make_nccl_premul_sum(2.0)),
        "the output needs 4, but has 3": lambda: dist.group.WORLD._allgather_base(ones(3), ones(2)),
        "holds Bool, but the output Byte": lambda: dist.group.WORLD._allgather_base(ones(4).byte(), ones(2).bool()),
        "3 tensors for 2 ranks": lambda: dist.all_gather([ones(1)] * 3, ones(1)),
        "3 rows do not divide": lambda: dist.all_to_all_single(ones(3), ones(3)),
        "split sizes": lambda: dist.all_to_all_single(ones(2), ones(2), [3, -1], [1, 1]),
        "the root is 5": lambda: dist.group.WORLD.broadcast(ones(2), 5),
        "the peer is 5": lambda: dist.group.WORLD.send([ones(2)], 5, 0),
        "one tensor from each rank": lambda: dist.group.WORLD.allreduce([ones(2), ones(2)]),
        "single memory location": lambda: dist.all_reduce(ones(1).expand(3)),
        "does not apply to": coalesce_a_bad_call,
    }.items():
        with pytest.raises((ValueError, RuntimeError), match=text):
            call()
    data = ones(2)
    dist.all_reduce(data)
    assert data.tolist() == [2, 2]
