"""Checks and times a PyTorch job on two ranks, which share a GPU if there is only one.

Each line of its output is a name, a tab and a figure. It exits with 77 if PyTorch has no GPU.
"""

import argparse
import copy
import ctypes
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import timedelta

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel


def say(name: str, figure: object) -> None:
    if dist.get_rank() == 0:
        print(f"{name}\t{figure}", flush=True)


def expect(what: str, got: torch.Tensor, wanted: torch.Tensor) -> None:
    if not torch.equal(got, wanted):
        raise AssertionError(f"{what}: got {got}, not {wanted}")


def numbers(count: int, rank: int) -> torch.Tensor:
    return (torch.arange(count) % 1009 + rank).float()


def loaded_nccl() -> str:
    describe = ctypes.CDLL("libnccl.so.2").ncclGetErrorString
    describe.restype = ctypes.c_char_p
    internal_error = 3
    return "rondo" if b"Rondo" in describe(internal_error) else "nvidia"


def check_collectives(rank: int) -> None:
    for count in (1, 1000, 5_000_003):
        own, both = numbers(count, rank), [numbers(count, each) for each in (0, 1)]
        total = own.clone()
        dist.all_reduce(total)
        expect("all_reduce", total, both[0] + both[1])
        first = own.clone()
        dist.broadcast(first, 0)
        expect("broadcast", first, both[0])
        gathered = [torch.empty(count) for _ in both]
        dist.all_gather(gathered, own)
        expect("all_gather", torch.cat(gathered), torch.cat(both))
        block = torch.empty(count)
        dist.reduce_scatter(block, [own, 2 * own])
        expect("reduce_scatter", block, (rank + 1) * total)
        if dist.get_backend() == "rondo":
            strided = torch.stack([own, own], dim=1)[:, 0]
            dist.all_reduce(strided)
            expect("all_reduce of a strided tensor", strided, total)
        swapped = torch.empty(2 * count)
        dist.all_to_all_single(swapped, torch.cat([own, 2 * own]))
        expect("all_to_all", swapped, (rank + 1) * torch.cat(both))


def check_messages(rank: int) -> None:
    peer = 1 - rank
    for count in (1, 3_000_001):
        own, got = numbers(count, rank), torch.zeros(count)
        for sender in (0, 1):
            dist.send(own, peer) if rank == sender else dist.recv(got, peer)
        expect("send and recv", got, numbers(count, peer))
        got.zero_()
        for work in dist.batch_isend_irecv([dist.P2POp(dist.irecv, got, peer), dist.P2POp(dist.isend, own, peer)]):
            work.wait()
        expect("batch_isend_irecv", got, numbers(count, peer))


def check_sparse(rank: int) -> None:
    own = torch.eye(3)[rank].to_sparse()
    dist.all_reduce(own)
    expect("sparse all_reduce", own.to_dense(), torch.tensor([1.0, 1.0, 0.0]))


def check_unrelated_work() -> None:
    """The copy to a list of tensors must not wait for a kernel that was launched after the call."""
    gathered = [torch.empty(1000) for _ in range(2)]
    work = dist.all_gather(gathered, torch.ones(1000), async_op=True)
    torch.cuda._sleep(2_000_000_000)
    while not work.is_completed():
        time.sleep(0.001)
    say("a list is filled beside a later kernel", "no" if torch.cuda.current_stream().query() else "yes")
    work.wait()
    expect("all_gather beside a kernel", torch.cat(gathered), torch.ones(2000))


def check_death(rank: int) -> None:
    """With a peer gone, neither the thread nor the GPU may hang, and an error must say so."""
    synchronize()
    data = torch.ones(1 << 22)
    if rank == 1:
        time.sleep(0.2)
        os._exit(0)
    try:
        for _ in range(2):
            dist.all_reduce(data)
            synchronize()
    except RuntimeError as error:
        synchronize()
        if "rank 1" not in str(error):
            raise
        say("a peer's death is reported", "yes")
        os._exit(0)
    raise AssertionError("calls succeeded without the other rank")


def synchronize() -> None:
    if torch.get_default_device().type == "cuda":
        torch.cuda.synchronize()


def median_seconds(action: Callable[[], object], calls: int) -> float:
    times = []
    for _ in range(6):
        dist.all_reduce(torch.zeros(1))
        synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            action()
        synchronize()
        times.append((time.perf_counter() - start) / calls)
    return statistics.median(times[1:])


def check_and_time_training(rank: int, width: int) -> None:
    torch.manual_seed(1)
    alone = torch.nn.Sequential(*(torch.nn.Linear(width, width) for _ in range(8)))
    shared = DistributedDataParallel(copy.deepcopy(alone))
    batches = torch.randn(2, 2 * width, width)

    def train(model: torch.nn.Module, batch: torch.Tensor) -> None:
        model.zero_grad()
        model(batch).square().mean().backward()

    train(alone, batches)
    # DDP makes its buckets anew after the first step.
    for _ in range(3):
        train(shared, batches[rank])
        for got, wanted in zip(shared.parameters(), alone.parameters(), strict=True):
            torch.testing.assert_close(got.grad, wanted.grad, rtol=1e-3, atol=1e-7)
    say("a training step alone, ms", f"{1e3 * median_seconds(lambda: train(alone, batches[rank]), 2):.2f}")
    say("a training step with DDP, ms", f"{1e3 * median_seconds(lambda: train(shared, batches[rank]), 2):.2f}")


def time_all_reduce(size: int) -> None:
    data = torch.zeros(size // 4)
    seconds = median_seconds(lambda: dist.all_reduce(data), 10 if size <= 1 << 20 else 2)
    say(f"all_reduce of {size} bytes, µs", f"{1e6 * seconds:.0f}")


def time_call_behind_kernel() -> None:
    data = torch.zeros(1 << 18)
    synchronize()
    torch.cuda._sleep(200_000_000)
    start = time.perf_counter()
    dist.all_reduce(data)
    say("a call behind a kernel of 2e8 cycles returns after, µs", f"{1e6 * (time.perf_counter() - start):.0f}")
    synchronize()


def run_rank(rank: int, chosen: argparse.Namespace, store: str) -> None:
    # NVIDIA's NCCL refuses two ranks on one GPU, unless it takes them for two hosts. They then talk over sockets.
    os.environ.update(NCCL_HOSTID=f"host{rank}", NCCL_SOCKET_IFNAME="lo", GLOO_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    # Or PyTorch's watchdog would end the process at the first error.
    os.environ.update(TORCH_NCCL_ASYNC_ERROR_HANDLING="0")
    on_gpu = chosen.device == "cuda"
    if on_gpu:
        torch.cuda.set_device(rank % torch.cuda.device_count())
    torch.set_default_device(chosen.device)
    dist.init_process_group(chosen.backend, f"file://{store}", timedelta(seconds=40), world_size=2, rank=rank)
    check_collectives(rank)
    check_messages(rank)
    if chosen.backend == "rondo":
        check_sparse(rank)
    say("PyTorch", torch.__version__)
    check_and_time_training(rank, 2048 if on_gpu else 32)
    for size in (8, 1 << 16, 1 << 20, 1 << 24, 1 << 28) if on_gpu else (8,):
        time_all_reduce(size)
    if on_gpu:
        time_call_behind_kernel()
        if chosen.backend == "rondo":
            check_unrelated_work()
    if chosen.kill:
        check_death(rank)
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="nccl")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--library", choices=["rondo", "nvidia"], help="whose libnccl PyTorch must have loaded")
    parser.add_argument("--kill", action="store_true", help="end with the death of one rank")
    chosen = parser.parse_args()
    if chosen.library and torch.version.cuda and loaded_nccl() != chosen.library:
        sys.exit(f"the libnccl that is loaded is {loaded_nccl()}, not {chosen.library}")
    # Unlike is_available(), this leaves CUDA usable in forked children, which need not import PyTorch again.
    if chosen.device == "cuda" and torch.cuda.device_count() == 0:
        print("skipped: PyTorch has no GPU")
        sys.exit(77)
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.start_processes(run_rank, (chosen, f"{folder}/store"), 2, start_method="fork")


if __name__ == "__main__":
    main()
