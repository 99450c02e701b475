"""Runs the tests that PyTorch ships (distributed_test) on one backend, and prints each outcome and the totals.

Those tests know backends by name, and skip most of their work for a name that is new to them. So this lists Rondo
wherever they list Gloo's abilities, and lifts the skips that ask for Gloo or MPI by name. Tests get four
ranks, or eight if they ask for more.
"""

import argparse
import collections
import contextlib
import multiprocessing
import os
import re
import sys
import tempfile
import unittest
import unittest.mock

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("backend", choices=["rondo", "gloo"])
parser.add_argument("pattern", nargs="?", default="", help="run only the tests whose names match")
arguments = parser.parse_args()
BACKEND = arguments.backend

# The module reads these when it is imported.
scratch = tempfile.TemporaryDirectory()
os.environ.update(BACKEND=BACKEND, WORLD_SIZE="4", INIT_METHOD=f"file://{scratch.name}/init", OMP_NUM_THREADS="1")
os.environ.update(GLOO_SOCKET_IFNAME="lo", RONDO_SOCKET_IFNAME="lo")

# Why Rondo fails a test, by what the traceback says.
EXPLAINED = {
    'does not match "the deadline passed: barrier': "the barrier times out as it should, but not in Gloo's words",
    "'custom' != 'rondo'": "DDP logs every backend from outside PyTorch as 'custom'",
}


def load_suite():
    import torch._dynamo  # noqa: F401 (The ranks would each import it.)
    from torch.testing._internal import common_distributed, common_utils

    if BACKEND == "rondo":
        for feature in common_distributed.DistTestCases.backend_feature.values():
            feature.add(BACKEND)
        by_name = re.compile(r"(?i)\b(gloo|mpi)\b")
        skip = common_utils.skip_but_pass_in_sandcastle

        def skip_if(condition, reason):
            return skip(reason) if condition and not by_name.search(reason) else lambda test: test

        common_utils.skip_but_pass_in_sandcastle_if = skip_if
        common_utils.skip_but_pass_in_sandcastle = lambda reason: skip_if(True, reason)

    from torch.testing._internal.distributed import distributed_test as module

    module.PROFILING_SUPPORTED_BACKENDS.append(BACKEND)
    module.SEND_RECV_PROFILING_SUPPORTED_BACKENDS.append(BACKEND)
    if getattr(common_utils, "SEED", None) is None:
        common_utils.SEED = 1234

    class Suite(module.TestDistBackend, module.DistributedTest._DistTestBase):
        def setUp(self):
            super().setUp()
            # Without processes, every test passes. Forks start in a fraction of the time that spawns take.
            self._start_processes(multiprocessing.get_context("fork").Process)

        def _test_accumulate_gradients_no_sync(self, *positional, **named):
            # It chooses between a CPU model and a GPU model by the backend's name. The group is already made.
            with unittest.mock.patch.object(module, "BACKEND", "gloo"):
                super()._test_accumulate_gradients_no_sync(*positional, **named)

        def _check_return_codes(self, test, elapsed):
            super()._check_return_codes(test, elapsed)
            # The base class looks for a crash on rank 0 alone.
            if test not in self.skip_return_code_checks:
                self.assertEqual({each.exitcode for each in self.processes}, {0})

    return Suite


def run(suite, name, ranks=4):
    """Returns the outcome, and a line on it."""
    os.environ["WORLD_SIZE"] = str(ranks)
    result = unittest.TestResult()
    with contextlib.redirect_stdout(sys.stderr):
        unittest.TestSuite([suite(name)]).run(result)
    for _, traceback in result.errors + result.failures:
        print(traceback, file=sys.stderr)
        reason = next((reason for sign, reason in EXPLAINED.items() if sign in traceback), None)
        return ("failed", reason) if reason else ("FAILED", "see the traceback on standard error")
    for _, reason in result.skipped:
        return run(suite, name, 8) if "small world size" in reason and ranks < 8 else ("skipped", reason)
    return "passed", ""


def main():
    suite = load_suite()
    totals = collections.Counter()
    for name in unittest.defaultTestLoader.getTestCaseNames(suite):
        if re.search(arguments.pattern, name):
            outcome, remark = run(suite, name)
            totals[outcome] += 1
            print(f"{outcome:8}{name}  {remark}".rstrip(), flush=True)
    print(f"{BACKEND}: {totals['passed']} passed, {totals['skipped']} skipped, ", end="")
    print(f"{totals['failed'] + totals['FAILED']} failed ({totals['FAILED']} unexplained)")
    return int(totals["FAILED"] > 0 or totals["passed"] == 0)


sys.exit(main())
