"""Times dist.all_reduce and a DDP step, with Rondo and with Gloo in turns, and prints Markdown tables.

It runs on two ranks of this host. The section `far` needs test/support/far_hosts/run around it, with four hosts.
"""

import argparse
import ctypes
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

SIZES = {"8 B": 8, "1 KiB": 1 << 10, "64 KiB": 1 << 16, "1 MiB": 1 << 20, "16 MiB": 1 << 24}
Task = Callable[[], object]


def time_batch(task: Task, calls: int) -> float:
    """The slower rank's mean, in seconds."""
    dist.barrier()
    start = time.perf_counter()
    for _ in range(calls):
        task()
    elapsed = torch.tensor(time.perf_counter() - start, dtype=torch.float64)
    dist.all_reduce(elapsed, dist.ReduceOp.MAX)
    return float(elapsed) / calls


def take_turns(tasks: dict[str, Task], rounds: int, batch_seconds: float) -> dict[str, list[float]]:
    calls = {}
    for name, task in tasks.items():
        time_batch(task, 3)
        calls[name] = max(2, round(batch_seconds / time_batch(task, 5)))
    turns = [{name: time_batch(task, calls[name]) for name, task in tasks.items()} for _ in range(rounds)]
    return {name: [turn[name] for turn in turns] for name in tasks}


def table(rows: list[list[str]]) -> str:
    rule = ["---"] + ["--:"] * (len(rows[0]) - 1)
    return "".join(f"| {' | '.join(row)} |\n" for row in [rows[0], rule, *rows[1:]])


def all_reduce_table(groups: dict[str, Any]) -> str:
    rows = [["`dist.all_reduce`, µs", *SIZES]]
    for type_name in ["float32", "bfloat16"]:
        dtype = getattr(torch, type_name)
        medians: dict[str, list[float]] = {name: [] for name in groups}
        for size in SIZES.values():
            data = torch.empty(size // dtype.itemsize, dtype=dtype)
            for name, group in groups.items():
                dist.all_reduce(data.fill_(dist.get_rank() + 1), group=group)
                if not data.eq(3).all():
                    raise RuntimeError(f"{name} gave a wrong sum")
            # Zeros stay finite however often they are added.
            tasks: dict[str, Task] = {
                name: partial(dist.all_reduce, data.zero_(), group=group) for name, group in groups.items()
            }
            for name, times in take_turns(tasks, rounds=9, batch_seconds=0.04).items():
                medians[name].append(statistics.median(times))
        for name, row in medians.items():
            rows.append([f"{name}, {type_name}", *(f"{1e6 * each:,.0f}" for each in row)])
        ratios = [theirs / ours for ours, theirs in zip(medians["Rondo"], medians["Gloo"], strict=True)]
        rows.append(["speed-up", *(f"**{each:.1f}×**" for each in ratios)])
    return table(rows)


def training_step(wrap: Callable[[nn.Module], nn.Module]) -> Task:
    model = wrap(nn.Sequential(*(nn.Linear(1024, 1024) for _ in range(8))))
    optimiser = torch.optim.SGD(model.parameters(), lr=1e-3)
    batch = torch.randn(128, 1024)

    def step() -> None:
        optimiser.zero_grad()
        model(batch).square().mean().backward()
        optimiser.step()

    return step


def ddp_table(groups: dict[str, Any]) -> str:
    tasks = {"alone": training_step(lambda model: model)}
    for name, group in groups.items():
        tasks[name] = training_step(partial(nn.parallel.DistributedDataParallel, process_group=group))
    times = take_turns(tasks, rounds=101, batch_seconds=0)
    overheads = {
        name: statistics.median(each - alone for each, alone in zip(row, times["alone"], strict=True))
        for name, row in times.items()
    }
    return table(
        [
            ["DDP, ms", *times, "Rondo / Gloo"],
            ["step", *(f"{1e3 * statistics.median(row):.1f}" for row in times.values()), ""],
            ["overhead", "", *(f"{1e3 * overheads[name]:.1f}" for name in groups)]
            + [f"**{overheads['Rondo'] / overheads['Gloo']:.2f}**"],
        ]
    )


def far_table(groups: dict[str, Any]) -> str:
    data = torch.zeros(SIZES["16 MiB"] // 4)
    kinds: dict[str, Callable[[Any], Task]] = {
        "`dist.all_reduce` of 16 MiB": lambda group: partial(dist.all_reduce, data, group=group),
        "DDP step": lambda group: training_step(partial(nn.parallel.DistributedDataParallel, process_group=group)),
    }
    rows = [["ms", *groups, "speed-up"]]
    for title, make in kinds.items():
        times = take_turns({name: make(group) for name, group in groups.items()}, rounds=7, batch_seconds=0)
        ratios = [theirs / ours for ours, theirs in zip(times["Rondo"], times["Gloo"], strict=True)]
        speed_up = f"**{statistics.median(ratios):.1f}×** ({min(ratios):.1f}-{max(ratios):.1f})"
        rows.append([title, *(f"{1e3 * statistics.median(row):,.0f}" for row in times.values()), speed_up])
    return table(rows)


SECTIONS = {"all_reduce": all_reduce_table, "ddp": ddp_table, "far": far_table}


def enter_host(number: int) -> None:
    with open(f"/run/netns/host{number}") as network:
        if ctypes.CDLL(None, use_errno=True).setns(network.fileno(), 0) != 0:
            raise OSError(ctypes.get_errno(), f"cannot enter host{number}")


def be_rank(rank: int, size: int, store: str, sections: list[str]) -> None:
    interface = "eth0" if "far" in sections else "lo"
    os.environ.update(RONDO_SOCKET_IFNAME=interface, GLOO_SOCKET_IFNAME=interface)
    if "far" in sections:
        enter_host(rank)
    torch.set_num_threads(1)
    dist.init_process_group("rondo", f"file://{store}", world_size=size, rank=rank)
    groups = {"Rondo": dist.new_group(backend="rondo"), "Gloo": dist.new_group(backend="gloo")}
    for section in sections:
        text = SECTIONS[section](groups)
        if rank == 0:
            print(text, flush=True)
    dist.destroy_process_group()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("section", nargs="?", choices=SECTIONS)
    chosen = parser.parse_args().section
    print(f"PyTorch {torch.__version__}\n", flush=True)
    size = 4 if chosen == "far" else 2
    with tempfile.TemporaryDirectory() as folder:
        job = (size, f"{folder}/store", [chosen] if chosen else ["all_reduce", "ddp"])
        ranks = [multiprocessing.get_context("fork").Process(target=be_rank, args=(r, *job)) for r in range(size)]
        for each in ranks:
            each.start()
        for each in ranks:
            each.join()
    return int(any(each.exitcode for each in ranks))


if __name__ == "__main__":
    sys.exit(main())
