"""Work, futures and threads."""

import json
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from ranks import FORK, backend_of_world, on_ranks, run, same
from rondo_torch import _loading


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


@on_ranks(3)
def test_a_receive_from_any_source_names_the_sender(rank, size):
    if rank != 0:
        dist.send(torch.full([3, 5000], float(rank)), 0, tag=rank)
        dist.send(torch.ones(rank), 0)
        return
    for tag in [2, 1]:
        data = torch.empty(5000, 3).t()
        assert dist.recv(data, tag=tag) == tag
        same(data, torch.full([3, 5000], float(tag)))
    work = dist.irecv(torch.empty(2), 2)
    work.wait()
    assert work._source_rank() == 2
    with pytest.raises(dist.DistBackendError, match="rank 1 sent 1 elements to a receive of 2"):
        dist.recv(torch.empty(2))
    dist.irecv(torch.empty(2))  # Ending the group must not wait for it.


@pytest.mark.parametrize("source", [1, None])
def test_an_aborted_receive_leaves_the_group_working(source):
    def early(release):
        work = dist.irecv(torch.empty(2), source)
        _loading.load().abort_work(work)
        assert work.wait() is False
        release()
        assert dist.recv(torch.empty(2), source) == 1

    with_latecomer(early, lambda: dist.send(torch.ones(2), 0))


def test_the_future_result_tells_success_from_a_timeout():
    def early(release):
        options = dist.AllreduceOptions()
        options.timeout = timedelta(seconds=0.2)
        alone = dist.new_group([0], use_local_synchronization=True)
        assert int(dist.all_reduce(torch.ones(1), group=alone, async_op=True).get_future_result().wait()) == 0
        assert int(dist.group.WORLD.allreduce([torch.ones(1)], options).get_future_result().wait()) == 1
        release()

    with_latecomer(early, lambda: None)


def test_collectives_are_numbered_and_timed():
    def early(release):
        dist.group.WORLD._enable_collectives_timing()
        work = dist.all_reduce(torch.ones(500, 600), async_op=True)
        with pytest.raises(RuntimeError, match="no duration yet"):
            work._get_duration()
        time.sleep(0.05)
        release()
        work.wait()
        assert work._get_duration() >= 50
        assert backend_of_world()._get_sequence_number_for_group() == 1

    with_latecomer(early, add_ones)


@pytest.mark.skipif(torch.__version__ < "2.16", reason="only since PyTorch 2.16 does the recorder follow any backend")
def test_the_flight_recorder_tells_a_stuck_operation_from_a_finished_one():
    released = FORK.Event()

    def states():
        entries = json.loads(torch._C._distributed_c10d._dump_fr_trace_json(backend="rondo"))["entries"]
        return [(each["state"] == "completed", each["retired"]) for each in entries]

    def body(rank, size):
        add_ones()
        if rank == 1:
            released.wait()
            return add_ones()
        work = dist.all_reduce(torch.ones(500, 600), async_op=True)
        while not states()[0][1]:  # Another thread may be retiring it.
            time.sleep(0.001)
        assert states() == [(True, True), (False, False)]
        released.set()
        work.wait()

    run(body, 2)
