"""DDP, FSDP2 and DTensor, against one process that does the same work alone."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch._dynamo  # The ranks would each import it.
from ranks import on_ranks, run
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close


def make_model(sparse=False):
    torch.manual_seed(0)
    return nn.Sequential(nn.Embedding(50, 7, sparse=sparse), nn.Linear(7, 16), nn.Tanh(), nn.Linear(16, 5))


def train(model, rank=0, size=1):
    optimiser = torch.optim.SGD(model.parameters(), lr=0.5)
    generator = torch.Generator().manual_seed(1)
    for _ in range(4):
        words = torch.randint(50, [24], generator=generator)[rank::size]
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(words), words % 5).backward()
        optimiser.step()
    return [each.full_tensor() if hasattr(each, "full_tensor") else each.data for each in model.parameters()]


@pytest.mark.parametrize("sparse", [False, True], ids=["dense", "sparse"])
def test_ddp(sparse):
    def body(rank, size):
        model = DistributedDataParallel(make_model(sparse), bucket_cap_mb=0.0005, find_unused_parameters=not sparse)
        assert_close(train(model, rank, size), train(make_model()))

    run(body)


@pytest.mark.parametrize("shape", [(3,), (2, 2)], ids=["sharded", "hybrid"])
def test_fsdp2(shape):
    def body(rank, size):
        mesh = init_device_mesh("cpu", shape, mesh_dim_names=("replicas", "shards")[-len(shape) :])
        model = make_model()
        for module in [model[1], model[3], model]:
            fully_shard(module, mesh=mesh)
        assert_close(train(model, rank, size), train(make_model()))

    run(body, torch.Size(shape).numel())


@on_ranks(2)
def test_tensor_parallel(rank, size):
    plan = {"1": ColwiseParallel(), "3": RowwiseParallel()}
    assert_close(train(parallelize_module(make_model(), init_device_mesh("cpu", (size,)), plan)), train(make_model()))


@on_ranks(4)
def test_dtensor(rank, size):
    mesh = init_device_mesh("cpu", (2, 2))
    torch.manual_seed(0)
    left, right = torch.randn(5, 8), torch.randn(8, 7)
    product = distribute_tensor(left, mesh, [Shard(0), Shard(1)]) @ distribute_tensor(
        right, mesh, [Replicate(), Shard(0)]
    )
    assert product.placements == (Shard(0), Partial())
    assert_close(product.full_tensor(), left @ right)
    assert_close(product.redistribute(mesh, [Shard(1), Shard(0)]).full_tensor(), left @ right)


def test_the_job_that_the_gpu_bundle_runs():
    job = Path(__file__).parents[2] / "support/cuda/bundle/torch_job.py"
    command = [sys.executable, job, "--backend", "rondo", "--device", "cpu", "--kill"]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=120).stdout
    assert "death is reported\tyes" in printed
