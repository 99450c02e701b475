"""DDP on three ranks that lose one to SIGKILL, go on at once, and take in a replacement. It needs PyTorch 2.14.

python apps/torch/examples/elastic.py
"""

import argparse
import multiprocessing
import sys
import time
from typing import Any

import rondo_torch
import torch
import torch.distributed as dist
from torch import nn

RANKS, FEATURES, BATCH = 3, 16, 32


class Trainer:
    def __init__(self, store: dist.Store) -> None:
        self.store = store
        torch.manual_seed(0)
        self.truth = torch.randn(FEATURES, 1)
        torch.seed()  # Each process draws its own batches.
        self.model = nn.Linear(FEATURES, 1)
        self.optimiser = torch.optim.SGD(self.model.parameters(), lr=0.02)
        self.progress = torch.zeros(2, dtype=torch.int64)  # The steps taken, and the replacements admitted.
        self.ddp: Any = None

    def synchronise(self) -> None:
        """Gives all ranks the state of rank 0. After a failure, some may be a step ahead of the others."""
        dist.broadcast(self.progress, 0)
        self.ddp = None  # The old one must take its hooks off the parameters first.
        self.ddp = nn.parallel.DistributedDataParallel(self.model)

    def step(self) -> float:
        inputs = torch.randn(BATCH, FEATURES)
        loss = nn.functional.mse_loss(self.ddp(inputs), inputs @ self.truth)
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        self.progress[0] += 1
        return float(loss.detach())

    def admit_replacement(self) -> None:
        """If one has left its handle in the store, all ranks reconfigure their group with it as the last."""
        number = int(self.progress[1]) + 1
        is_waiting = torch.tensor(dist.get_rank() == 0 and self.store.check([f"applicant/{number}"]))
        dist.broadcast(is_waiting, 0)
        if not is_waiting:
            return
        handles = [""] * dist.get_world_size()
        dist.all_gather_object(handles, dist._get_reconfigure_handle())
        handles.append(self.store.get(f"applicant/{number}").decode())
        self.store.set(f"members/{number}", " ".join(handles))
        self.enter(number)

    def enter(self, number: int) -> None:
        dist._reconfigure(number, self.store.get(f"members/{number}").decode().split()).wait()
        self.progress[1] = number
        self.synchronise()


def say(text: str) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


def work(port: int, rank: int | None, steps: int) -> None:
    """`rank` is None for a replacement."""
    torch.set_num_threads(1)
    store = dist.TCPStore("127.0.0.1", port)
    trainer = Trainer(store)
    if rank is None:
        dist.init_process_group("rondo", store=store, rank=0, world_size=1, enable_reconfigure=True)
        number = store.add("applicants", 1)
        store.set(f"applicant/{number}", dist._get_reconfigure_handle())
        trainer.enter(number)
    else:
        dist.init_process_group("rondo", store=store, rank=rank, world_size=RANKS)

    loss = float("nan")
    while trainer.progress[0] < steps or trainer.progress[1] == 0:
        try:
            if trainer.ddp is None:
                trainer.synchronise()
            loss = trainer.step()
            if dist.get_rank() == 0:
                store.set("step", f"{int(trainer.progress[0])} {dist.get_world_size()}")
            trainer.admit_replacement()
        except RuntimeError as error:
            say(f"failed: {error}")
            new_ranks = rondo_torch.recover()
            say(f"going on with the ranks {new_ranks}")
            trainer.ddp = None
    say(f"finished on {dist.get_world_size()} ranks with loss {loss:.2e}")
    dist.destroy_process_group()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--victim", type=int, default=0, choices=range(RANKS))
    arguments = parser.parse_args()
    # The store must outlive every rank, so it is kept here.
    store = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    store.set("step", "0 0")
    context = multiprocessing.get_context("spawn")
    workers = [context.Process(target=work, args=(store.port, each, arguments.steps)) for each in range(RANKS)]
    for each in workers:
        each.start()

    def wait_for_step_on(ranks: int) -> None:
        while int(store.get("step").split()[1]) != ranks and any(each.is_alive() for each in workers):
            time.sleep(0.001)

    wait_for_step_on(RANKS)
    killed_at = time.monotonic()
    workers.pop(arguments.victim).kill()
    wait_for_step_on(RANKS - 1)
    print(f"the first step without rank {arguments.victim} ended {time.monotonic() - killed_at:.3f} s after the kill")
    workers.append(context.Process(target=work, args=(store.port, None, arguments.steps)))
    workers[-1].start()
    for each in workers:
        each.join()
    return int(any(each.exitcode for each in workers))


if __name__ == "__main__":
    sys.exit(main())
