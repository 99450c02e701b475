"""Groups that are split, merged, shrunk, reconfigured and recovered."""

import os
import resource
import signal
import time
from datetime import timedelta

import pytest
import rondo_torch
import torch
import torch._dynamo  # The ranks would each import it.
import torch.distributed as dist
from ranks import FORK, PATIENCE, on_ranks, run

can_resize = hasattr(dist, "_reconfigure")
needs_resizing = pytest.mark.skipif(not can_resize, reason="before PyTorch 2.14, a group cannot change its size")
binds_to_cpu = torch.__version__ >= "2.16"
KILLED = -signal.SIGKILL


def gather(value, group=None):
    found = torch.empty(group.size() if group else dist.get_world_size(), dtype=torch.int64)
    (group or dist.group.WORLD)._allgather_base(found, torch.tensor([value])).wait()
    return found.tolist()


def lose(victim, rank, everyone, group=None):
    """Kills `victim` once all are here. The others return when they have noticed."""
    everyone.wait()
    if rank == victim:
        os.kill(os.getpid(), signal.SIGKILL)
    with pytest.raises(dist.DistBackendError, match="died"):
        gather(0, group)


def listening_sockets():
    with open("/proc/net/tcp") as four, open("/proc/net/tcp6") as six:
        listening = {f"socket:[{row[9]}]" for row in map(str.split, [*four, *six]) if row[3] == "0A"}
    return sum(os.path.realpath(each.path).rpartition("/")[2] in listening for each in os.scandir("/proc/self/fd"))


@on_ranks(4)
def test_as_many_groups_as_gloo_fit_in_1024_descriptors_and_one_port(rank, size):
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    for _ in range(144):
        ones = torch.ones(1)
        dist.all_reduce(ones, group=dist.new_group())
        assert ones.item() == size
    assert listening_sockets() == 1


@on_ranks(3)
def test_a_subgroup_needs_only_its_members_and_may_be_made_again(rank, size):
    for _ in range(2 * (rank != 1)):
        group = dist.new_group([0, 2], use_local_synchronization=True)
        assert gather(rank, group) == [0, 2]
        dist.destroy_process_group(group)


def test_a_subgroup_names_the_member_that_does_not_come():
    done = FORK.Barrier(3)

    def body(rank, size):
        if rank == 2:
            with pytest.raises(dist.DistBackendError, match=r"deadline passed.* rank 0 .*global ranks 1, 2"):
                dist.new_group([1, 2], timedelta(seconds=0.5))
        done.wait()
        assert gather(rank) == [0, 1, 2]
        # Although PyTorch's names for it differ now.
        group = dist.new_group([1, 2])
        assert rank == 0 or gather(rank, group) == [1, 2]

    run(body)


def test_a_subgroup_may_be_more_patient_than_the_world(tmp_path):
    def body(rank, size):
        os.environ.update(RONDO_TIMEOUT="2s", RONDO_JOIN_TIMEOUT="2s")
        everyone.wait()
        dist.init_process_group("rondo", f"file://{tmp_path}/store", PATIENCE, size, rank)
        os.environ.update(RONDO_TIMEOUT="", RONDO_JOIN_TIMEOUT="")
        time.sleep(6 * (rank == 0))
        assert gather(rank, dist.new_group(timeout=PATIENCE)) == [0, 1]

    everyone = FORK.Barrier(2)
    run(body, 2, backend=None)


@pytest.mark.skipif(not binds_to_cpu, reason="this PyTorch binds a group only to an accelerator")
def test_a_group_bound_to_a_device_makes_subgroups(tmp_path):
    def body(rank, size):
        dist.init_process_group(
            "rondo", f"file://{tmp_path}/store", PATIENCE, size, rank, device_id=torch.device("cpu", 0)
        )
        group = dist.new_group([0, 1])
        assert rank == 2 or gather(rank, group) == [0, 1]

    run(body, backend=None)


@on_ranks(4)
def test_split(rank, size):
    if not binds_to_cpu:  # Then the function of torch.distributed insists on an accelerator.
        own = [0, 2] if rank % 2 == 0 else [1, 3]
        assert gather(rank, dist.group.WORLD.split_group(own)) == own
        return
    group = dist.split_group(split_ranks=[[0, 2, 3]])
    if rank == 1:
        assert group == dist.GroupMember.NON_GROUP_MEMBER
        return
    assert gather(rank, group) == dist.get_process_group_ranks(group) == [0, 2, 3]
    assert gather(rank, dist.split_group(group, [[0], [1, 2]])) == ([0] if rank == 0 else [2, 3])


def test_jobs_merge(tmp_path):
    def body(rank, size):
        dist.init_process_group("rondo", f"file://{tmp_path}/job{rank // 2}", PATIENCE, 2, rank % 2)
        store = dist.FileStore(str(tmp_path / "both"), -1)
        merged = dist.group.WORLD.merge_remote_group(store, size, PATIENCE, "merged")
        everyone = gather(rank, merged)
        assert sorted(everyone) == [0, 1, 2, 3]
        assert everyone[merged.rank()] == rank

    run(body, 4, backend=None)


@pytest.mark.parametrize("is_dead", [False, True], ids=["alive", "dead"])
def test_shrink(is_dead):
    everyone = FORK.Barrier(3)

    def body(rank, size):
        if is_dead:
            lose(0, rank, everyone)
        elif rank == 0:
            return dist.destroy_process_group()
        dist.shrink_group([0], shrink_flags=int(is_dead))
        assert gather(rank) == [1, 2]
        assert dist.get_rank() == rank - 1
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
        model(torch.tensor([float(rank)])).backward()
        assert model.module.weight.grad.item() == 1.5

    run(body, exits={0: KILLED} if is_dead else None)


def reconfigure(uuid, members, rank, container=list):
    store = dist.distributed_c10d._get_default_store()
    store.set(f"handle/{rank}", dist._get_reconfigure_handle())
    dist._reconfigure(uuid, container(store.get(f"handle/{each}").decode() for each in members)).wait()


@needs_resizing
def test_reconfigure(tmp_path):
    everyone = FORK.Barrier(3)

    def body(rank, size):
        dist.init_process_group("rondo", f"file://{tmp_path}/store", PATIENCE, size, rank, enable_reconfigure=True)
        with pytest.raises(dist.DistBackendError, match="no members until reconfigure"):
            dist.barrier()
        reconfigure(1, [2, 0, 1], rank)
        assert gather(rank) == [2, 0, 1]

        own = dist._get_reconfigure_handle()
        for uuid, handles, text in [(1, [own], "used before"), (2, [own, own], "twice"), (2, ["x"], "own handle")]:
            with pytest.raises(ValueError, match=text):
                dist._reconfigure(uuid, handles)
        reconfigure(2, [0, 1, 2], rank, set)
        assert gather(rank)[dist.get_rank()] == rank

        lose(1, rank, everyone)
        reconfigure(3, [0, 2], rank)
        assert gather(rank) == [0, 2]
        assert dist.get_process_group_ranks(dist.group.WORLD) == [0, 1]

    run(body, backend=None, exits={1: KILLED})


@needs_resizing
def test_recovery_renumbers_the_world_and_its_subgroups():
    everyone = FORK.Barrier(4)

    def body(rank, size):
        hit, spared = dist.new_group([0, 2, 3]), dist.new_group([1, 3])
        lose(0, rank, everyone)
        assert rondo_torch.recover() == [None, 0, 1, 2]
        assert (dist.get_rank(), gather(rank)) == (rank - 1, [1, 2, 3])
        assert gather(rank, dist.new_group()) == [1, 2, 3]
        if rank != 2:
            assert (dist.get_process_group_ranks(spared), gather(rank, spared)) == ([0, 2], [1, 3])
        if rank != 1:
            assert rondo_torch.recover(hit) == [None, 0, 1]
            assert (dist.get_rank(hit), gather(rank, hit)) == (rank - 2, [2, 3])

    run(body, 4, exits={0: KILLED})


@needs_resizing
def test_recovery_leaves_out_a_rank_that_is_late():
    recovered = FORK.Barrier(3)

    def body(rank, size):
        if rank != 1:
            assert rondo_torch.recover(timeout=timedelta(seconds=5)) == [0, None, 1]
        recovered.wait()
        if rank == 1:
            with pytest.raises(dist.DistBackendError, match="was left out"):
                rondo_torch.recover()
        recovered.wait()

    run(body)


@on_ranks(1, backend="gloo")
def test_recovery_says_what_it_needs(rank, size):
    with pytest.raises((ValueError, NotImplementedError), match="on Rondo alone" if can_resize else "use 2.14"):
        rondo_torch.recover()


def test_torchft_goes_on_with_each_quorum():
    group_class = pytest.importorskip("rondo_torch.torchft").ProcessGroupRondo
    everyone, port = FORK.Barrier(3), FORK.Value("i")

    def body(rank, size):
        if rank == 0:
            store = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
            port.value = store.port
        everyone.wait()
        group = group_class(PATIENCE)

        def count_ranks():
            ones = torch.ones(3)
            group.allreduce([ones], dist.AllreduceOptions()).wait()
            return ones[0].item()

        group.configure(f"127.0.0.1:{port.value}/first", "replica", rank, 3)
        assert count_ranks() == 3
        everyone.wait()
        if rank == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        with pytest.raises(RuntimeError):
            count_ranks()
        group.configure(f"127.0.0.1:{port.value}/second", "replica", rank, 2)
        assert count_ranks() == 2

    run(body, backend=None, exits={2: KILLED})
