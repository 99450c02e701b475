"""Work, futures and threads."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from ranks import FORK, on_ranks, run, same


def with_latecomer(early, late):
    """Rank 0 runs `early(release)`. Rank 1 runs `late()`, but only after `release()`."""
    released = FORK.Event()

    def body(rank, size):
        if rank == 0:
            return early(released.set)
        released.wait()
        late()

    run(body, 2)


def add_ones():
    dist.all_reduce(torch.ones(500, 600))


def test_work_completes_without_wait():
    def early(release):
        data = torch.ones(600, 500).t()
        work = dist.all_reduce(data, async_op=True)
        assert not work.is_completed()
        release()
        while not work.is_completed():
            time.sleep(0.001)
        same(data, torch.full([500, 600], 2.0))
        assert work.get_future().value()[0].data_ptr() == data.data_ptr()

    with_latecomer(early, add_ones)


def test_wait_releases_the_gil():
    def early(release):
        threading.Timer(0.2, release).start()
        add_ones()

    with_latecomer(early, add_ones)


def test_wait_with_a_timeout_can_be_repeated():
    def early(release):
        work = dist.all_reduce(torch.ones(500, 600), async_op=True)
        with pytest.raises(dist.DistBackendError, match="timed out after 20 ms"):
            work.wait(timedelta(milliseconds=20))
        release()
        work.wait()
        same(work.result()[0], torch.full([500, 600], 2.0))

    with_latecomer(early, add_ones)


def test_dropped_work_keeps_its_tensors():
    def early(release):
        dist.all_gather_single(torch.empty(2 << 20), torch.ones(1 << 20), async_op=True)
        dist.all_reduce(swapped := torch.ones(1 << 20), async_op=True)
        swapped.data = torch.empty(1)
        _in_their_place = [torch.zeros(1 << 20) for _ in range(4)]
        release()
        dist.barrier()

    def late():
        data = torch.ones(1 << 20)
        dist.all_gather_single(found := torch.empty(2 << 20), data)
        same(found, torch.ones(2 << 20))
        dist.all_reduce(data)
        same(data, torch.full([1 << 20], 2.0))
        dist.barrier()

    with_latecomer(early, late)


def test_a_callback_may_wait_for_another_collective():
    def again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

    def early(release):
        chain = dist.all_reduce(torch.ones(500, 600), async_op=True).get_future().then(again)
        release()
        same(chain.wait(), torch.full([500, 600], 3.0))

    with_latecomer(early, lambda: [add_ones(), add_ones()])


def test_callbacks_block_the_signals_that_the_program_does():
    def early(release):
        done = dist.all_reduce(torch.ones(4), async_op=True).get_future()
        blocked = done.then(lambda _: signal.pthread_sigmask(signal.SIG_BLOCK, []))
        release()
        assert blocked.wait() == signal.pthread_sigmask(signal.SIG_BLOCK, [])

    with_latecomer(early, lambda: dist.all_reduce(torch.ones(4)))


@on_ranks()
def test_barrier_covers_earlier_collectives(rank, size):
    found = [[torch.zeros(300_000) for _ in range(size)] for _ in range(10)]
    for each in found:
        dist.all_gather(each, torch.ones(300_000), async_op=True)
    dist.barrier()
    assert all(each[-1][-1] == 1 for each in reversed(found))


@on_ranks(2)
def test_threads_wait_at_once(rank, size):
    def add_up(group):
        for step in range(100):
            data = torch.full([1 + 997 * step], float(step))
            dist.all_reduce(data, group=group)
            same(data, torch.full_like(data, 2 * step))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(add_up, [dist.new_group() for _ in range(3)]))


@on_ranks(2)
def test_the_profiler_sees_operations(rank, size):
    with torch.autograd.profiler.profile(record_shapes=True) as profile:
        add_ones()
    assert [each.input_shapes for each in profile.function_events if each.name == "rondo:all_reduce"] == [[[500, 600]]]
