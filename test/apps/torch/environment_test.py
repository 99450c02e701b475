"""The variables of Gloo and of NCCL, and RONDO_REPLACE_GLOO."""

import os
import re
import subprocess
import sys

import pytest
import torch
import torch.distributed as dist
from ranks import PATIENCE, run


def published_id(tmp_path, **variables):
    """Where rank 0 says that it listens, in a job that then runs."""

    def body(rank, size):
        for name in ["RONDO_SOCKET_IFNAME", "GLOO_SOCKET_IFNAME"]:
            del os.environ[name]
        os.environ.update(variables)
        dist.init_process_group("rondo", f"file://{tmp_path}/store", PATIENCE, size, rank)
        ones = torch.ones(1)
        dist.all_reduce(ones)
        assert ones.item() == size
        if rank == 0:
            (tmp_path / "history").write_bytes((tmp_path / "store").read_bytes())
        dist.barrier()

    run(body, 2, backend=None)
    return (tmp_path / "history").read_bytes()


@pytest.mark.parametrize(
    "variables",
    [
        {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "^lo", "NCCL_SOCKET_FAMILY": "AF_INET6"},
        {"GLOO_SOCKET_IFNAME": ' "missing0,lo" '},
        {"RONDO_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "missing0"},
        {"NCCL_SOCKET_IFNAME": "lo"},
    ],
    ids=["before NCCL", "a list", "after Rondo", "NCCL alone"],
)
def test_gloos_interface(tmp_path, variables):
    addresses = set(re.findall(rb"\d+\.\d+\.\d+\.\d+(?=:)", published_id(tmp_path, **variables)))
    assert addresses == {b"127.0.0.1"}


def test_nccls_variables_do_not_break_a_job(tmp_path, capfd):
    junk = {"NCCL_IB_SL": "99", "NCCL_IB_TIMEOUT": "1s", "NCCL_IB_HCA": "a:b", "NCCL_IB_DISABLE": "2"}
    published_id(tmp_path, GLOO_SOCKET_IFNAME="lo", **junk)
    logged = capfd.readouterr().err
    assert [logged.count(f"{name} is ignored") for name in junk] == [2] * len(junk)  # Once on each rank.


def test_nor_does_an_interface_that_only_the_gpu_hosts_have():
    script = """if True:
        import torch.distributed as dist
        dist.init_process_group("rondo", store=dist.HashStore(), rank=0, world_size=1)
        dist.barrier()"""
    variables = {name: value for name, value in os.environ.items() if not name.endswith("_SOCKET_IFNAME")}
    job = python("-c", script, variables=variables | {"NCCL_SOCKET_IFNAME": "missing0"})
    assert "NCCL_SOCKET_IFNAME is ignored" in job.stderr


def python(*arguments, variables):
    command = [sys.executable, *map(str, arguments)]
    job = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=300, check=False)
    assert job.returncode == 0, job.stderr
    return job


ASKS_FOR_GLOO = """if True:
    import os, torch, torch.distributed as dist
    from torch.distributed.distributed_c10d import ProcessGroupGloo
    dist.init_process_group(store=dist.HashStore(), rank=0, world_size=1, backend="cpu:gloo")
    groups = [dist.group.WORLD, dist.new_group(backend="gloo")]
    backends = [each._get_backend(torch.device("cpu")) for each in groups]
    backends.append(ProcessGroupGloo(dist.HashStore(), 0, 1, timeout=60.0))
    options = ProcessGroupGloo._Options()
    options._devices = [each.create_device(interface="lo") for each in (ProcessGroupGloo, backends[0])]
    backends.append(dist.ProcessGroupGloo(dist.HashStore(), 0, 1, options))
    assert all(isinstance(each, ProcessGroupGloo) for each in backends) and dist.get_backend(groups[1]) == "gloo"
    dist.all_gather_object([None], "something", groups[1])
    is_real = ProcessGroupGloo is torch._C._distributed_c10d.ProcessGroupGloo
    print(*(type(each).__name__ for each in backends), is_real, flush=True)
    os._exit(0)  # Gloo's threads may abort an interpreter that is ending."""


def test_all_who_ask_for_gloo_get_rondo():
    job = python("-c", ASKS_FOR_GLOO, variables=os.environ | {"RONDO_REPLACE_GLOO": ' "True" '})
    assert job.stdout.split() == ["RondoBackend"] * 4 + ["False"]
    assert job.stderr.count("RONDO_REPLACE_GLOO") == 1


@pytest.mark.parametrize("value", ["", "maybe"])
def test_otherwise_gloo_is_untouched(value):
    job = python("-c", ASKS_FOR_GLOO, variables=os.environ | {"RONDO_REPLACE_GLOO": value})
    assert job.stdout.split() == ["ProcessGroupGloo"] * 4 + ["True"]
    assert ("RONDO_REPLACE_GLOO='maybe' is neither 1 nor 0" in job.stderr) == bool(value)


def test_accelerate_trains_as_on_gloo(tmp_path):
    pytest.importorskip("accelerate")
    (tmp_path / "train.py").write_text("""if True:
        import accelerate, torch
        accelerator = accelerate.Accelerator(cpu=True)
        torch.manual_seed(0)
        model, inputs = torch.nn.Linear(4, 1), torch.randn(64, 4)
        batches = torch.utils.data.DataLoader(inputs, batch_size=4)
        model, optimiser, batches = accelerator.prepare(model, torch.optim.SGD(model.parameters(), 0.1), batches)
        for batch in batches:
            loss = (model(batch)[:, 0] - batch.sum(1)).square().mean()
            optimiser.zero_grad()
            accelerator.backward(loss)
            optimiser.step()
        backend = torch.distributed.group.WORLD._get_backend(torch.device("cpu"))
        accelerator.print(type(backend).__name__, accelerator.gather(loss.detach()).tolist())
        accelerator.end_training()""")
    launch = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    (ours, our_losses), (theirs, their_losses) = (
        python(*launch, tmp_path / "train.py", variables=os.environ | {"RONDO_REPLACE_GLOO": each}).stdout.split(" ", 1)
        for each in "10"
    )
    assert (ours, theirs) == ("RondoBackend", "ProcessGroupGloo")
    assert our_losses == their_losses
