"""Runs a function on several ranks. They are forks, so that torch is imported only once."""

import multiprocessing
import os
import signal
import tempfile
import time
import traceback
from datetime import timedelta

import torch
import torch.distributed as dist

FORK = multiprocessing.get_context("fork")
# Long enough that only a hang reaches it.
PATIENCE = timedelta(seconds=120)

os.environ.update(RONDO_SOCKET_IFNAME="lo", GLOO_SOCKET_IFNAME="lo")
torch.set_num_threads(1)
# A shell's background job starts with Ctrl-C ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)

if torch.__version__ < "2.14":
    dist.all_gather_single, dist.reduce_scatter_single = dist.all_gather_into_tensor, dist.reduce_scatter_tensor


def backend_of_world():
    return dist.group.WORLD._get_backend(torch.device("cpu"))


def _be_rank(body, rank, size, folder, backend, timeout):
    try:
        if backend:
            dist.init_process_group(backend, f"file://{folder}/store", timeout, size, rank)
        body(rank, size)
    except Exception:
        traceback.print_exc()
        os._exit(1)


def run(body, size=3, *, exits=None, backend="rondo", timeout=PATIENCE):
    """Calls `body(rank, size)` in each process. `exits` has the exit codes that are not to be 0."""
    with tempfile.TemporaryDirectory() as folder:
        ranks = [FORK.Process(target=_be_rank, args=(body, r, size, folder, backend, timeout)) for r in range(size)]
        for each in ranks:
            each.start()
        deadline = time.monotonic() + PATIENCE.total_seconds() / 2
        for each in ranks:
            each.join(max(0, deadline - time.monotonic()))
        found = [each.exitcode for each in ranks]
        for each in ranks:
            each.kill()
            each.join()
    assert found == [(exits or {}).get(rank, 0) for rank in range(size)], f"exit codes (None for a hang): {found}"


def on_ranks(size=3, **settings):
    """Makes a test of `body(rank, size)`."""

    def decorate(body):
        def test():
            run(body, size, **settings)

        return test

    return decorate


def same(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
