"""Deaths, disagreements, deadlines, Ctrl-C, forks, and the ways in which a group begins and ends."""

import os
import signal
import sys
import threading
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from ranks import FORK, PATIENCE, backend_of_world, on_ranks, run
from torch.nn.parallel import DistributedDataParallel


def fails(text):
    return pytest.raises(dist.DistBackendError, match=text)


def count_ranks(group=None):
    data = torch.ones(1)
    dist.all_reduce(data, group=group)
    return data.item()


def press_ctrl_c_soon():
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()


def run_and_meet(body, size, **settings):
    """`body` also gets `meet()`, a barrier that does not use Rondo."""
    barrier = FORK.Barrier(size)
    run(lambda rank, size: body(rank, barrier.wait), size, **settings)


def test_a_death_is_named_although_a_forked_child_lives():
    noticed = FORK.Semaphore(0)

    def body(rank, meet):
        meet()
        if rank == 2:
            if os.fork() == 0:
                noticed.acquire(timeout=PATIENCE.total_seconds())
                os._exit(0)
            os.kill(os.getpid(), signal.SIGKILL)
        with fails(r"^rank 2 \(.*\) died"):
            count_ranks()
        noticed.release()

    run_and_meet(body, 3, exits={2: -signal.SIGKILL})


@on_ranks(2)
def test_a_disagreement_is_named(rank, size):
    with fails(r"^the ranks disagree: (?=.*3 x float32)(?=.*4 x float32)"):
        dist.all_reduce(torch.ones(3 + rank))


def test_a_future_has_the_diagnosis_with_the_groups_ranks():
    def body(rank, meet):
        group = dist.new_group([1, 2])
        future = dist.all_reduce(torch.ones(1), group=group, async_op=True).get_future() if rank == 1 else None
        meet()
        if rank == 2:
            dist.distributed_c10d._abort_process_group(group)
        elif rank == 1:
            with fails(r"^rank 1 .* aborted.* global ranks 1, 2\)"):
                future.wait()
        assert count_ranks() == 3

    run_and_meet(body, 3)


@pytest.mark.parametrize("whose", ["group's", "call's"])
def test_a_timeout_names_who_is_late(whose):
    def body(rank, meet):
        limit = timedelta(seconds=0.5)
        meet()
        if rank == 0 and whose == "group's":
            getattr(dist, "set_timeout", backend_of_world()._set_default_timeout)(limit)
            with fails(r"deadline passed.* rank 1 "):
                count_ranks()
        elif rank == 0:
            with fails(r"deadline passed.* rank 1 "):
                dist.group.WORLD.monitored_barrier(limit)
        meet()

    run_and_meet(body, 2)


def test_joining_times_out(tmp_path):
    def body(rank, size):
        with pytest.raises(dist.DistError, match=["rank 1", "rank 0 has not come"][rank]):
            dist.init_process_group("rondo", f"file://{tmp_path}/{rank}", timedelta(seconds=0.5), 2, rank)

    run(body, 2, backend=None)


def test_ctrl_c_ends_a_join(tmp_path):
    def body(rank, size):
        with pytest.raises(KeyboardInterrupt):
            press_ctrl_c_soon()
            dist.init_process_group("rondo", f"file://{tmp_path}/{rank}", PATIENCE, 2, rank)

    run(body, 2, backend=None)


def test_ctrl_c_ends_a_wait_and_spares_the_group():
    def body(rank, meet):
        if rank == 0:
            work = dist.all_reduce(torch.ones(1), async_op=True)
            with pytest.raises(KeyboardInterrupt):
                press_ctrl_c_soon()
                work.wait()
        meet()
        assert count_ranks() == 2 if rank == 1 else work.wait()
        assert count_ranks() == 2

    run_and_meet(body, 2)


def test_ctrl_c_ends_a_backward_pass():
    def body(rank, meet):
        loss = (_model := DistributedDataParallel(torch.nn.Linear(2, 1)))(torch.ones(2))
        if rank == 0:
            with pytest.raises(KeyboardInterrupt):
                try:
                    press_ctrl_c_soon()
                    loss.backward()
                finally:
                    time.sleep(0.01)
        meet()

    run_and_meet(body, 2)


@on_ranks(2)
def test_data_loader_workers_do_no_harm(rank, size):
    pending = dist.irecv(found := torch.zeros(1), 1 - rank)
    loader = torch.utils.data.DataLoader(range(8), batch_size=2, num_workers=2, multiprocessing_context="fork")
    for _ in range(2):
        for step, batch in enumerate(loader):
            dist.all_reduce(batch)
            assert batch.tolist() == [4 * step, 4 * step + 2]
    dist.send(torch.ones(1), 1 - rank)
    pending.wait()
    assert found.item() == 1


@on_ranks(2)
def test_a_forked_child_cannot_use_or_end_the_group(rank, size):
    def child():
        with pytest.raises(RuntimeError, match="forked child"):
            count_ranks()
        dist.destroy_process_group()

    process = FORK.Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == 0
    assert count_ranks() == 2


@on_ranks(2)
def test_shutdown_finishes_collectives_and_gives_up_receives(rank, size):
    group = dist.new_group()
    never = dist.irecv(torch.zeros(1), 1 - rank, group)
    dist.barrier()
    work = dist.all_reduce(data := torch.ones(1 << 20), group=group, async_op=True)
    dist.destroy_process_group(group)
    work.wait()
    assert data[-1] == 2
    with fails("cancelled|closed"):
        never.wait()


def test_exit_is_a_goodbye():
    def body(rank, meet):
        meet()
        if rank == 0:
            with fails(r"^rank 1 .* closed after"):
                count_ranks()

    run_and_meet(body, 2)


def test_an_exit_does_not_wait_long_for_a_send_that_nobody_takes():
    def body(rank, meet):
        meet()
        if rank == 1:
            dist.isend(torch.ones(1 << 20), 0)
            sys.exit(3)
        with fails(r"^rank 1 .* exited with operations unfinished"):
            count_ranks()

    run_and_meet(body, 2, exits={1: 3})


def test_shutdown_does_not_wait_for_what_ctrl_c_gave_up():
    def body(rank, meet):
        meet()
        if rank == 0:
            with pytest.raises(KeyboardInterrupt):
                press_ctrl_c_soon()
                count_ranks()
            dist.destroy_process_group()
        meet()
        if rank == 1:
            with fails(r"^rank 0 .* gave up waiting"):
                while True:
                    count_ranks()

    run_and_meet(body, 2)


def test_a_store_can_be_used_again_even_with_a_dead_jobs_id(tmp_path):
    def join(rank):
        store = dist.FileStore(str(tmp_path / "store"), -1)
        dist.init_process_group("rondo", store=store, rank=rank, world_size=2, timeout=PATIENCE)

    def ids():
        store = dist.FileStore(str(tmp_path / "store"), -1)
        return [store.get(key) for key in store.list_keys() if key.endswith("rondo/id")]

    def die_joining(rank, size):
        threading.Thread(target=join, args=[0], daemon=True).start()
        while not ids():
            time.sleep(0.01)
        os._exit(0)

    def body(rank, size):
        time.sleep(0.3 * (rank == 0))
        for _ in range(5):
            join(rank)
            assert count_ranks() == 2
            dist.destroy_process_group()

    run(die_joining, 1, backend=None)
    run(body, 2, backend=None)
    assert ids() == [b""]
