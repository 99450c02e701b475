"""Loads the compiled half, and ends its groups when the process ends."""

import functools
import importlib
import multiprocessing.util
import os
import signal
import sys
from pathlib import Path
from types import ModuleType

import torch


def load() -> ModuleType:
    # PyTorch's C++ interface changes with every release, and a mismatch would crash.
    built_for = Path(__file__).with_name("torch_version.txt").read_text()
    if built_for != str(torch.__version__):
        raise RuntimeError(
            f"The Rondo backend was built for PyTorch {built_for}, but this is {torch.__version__}. "
            "Install a wheel that was made for this one, or build it again: "
            "pip install --no-build-isolation --no-cache-dir --force-reinstall --no-deps <Rondo>"
        )
    native = importlib.import_module("._native", __package__)
    _leave_at_exit(native, os.getpid())
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        native.watch_for_interrupts()
    return native


@functools.cache
def _leave_at_exit(native: ModuleType, _process: int) -> None:
    def leave() -> None:
        uncaught = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
        try:
            native.leave_all(None if uncaught is None else f"uncaught {uncaught!r}")
        except KeyboardInterrupt:
            native.leave_all("interrupted by Ctrl-C")

    # Unlike atexit's, these also run in a process that multiprocessing forked, and never in a fork of this one.
    multiprocessing.util.Finalize(None, leave, exitpriority=0)
