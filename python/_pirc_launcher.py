"""Starts the package's commands. It stands outside, so that they need not wait for its import."""

import importlib.util
import os
import runpy
import signal
import sys


def _installed(command: str) -> str:
    package = importlib.util.find_spec("pirc")
    assert package and package.origin
    return os.path.join(os.path.dirname(package.origin), "bin", command)


def pirc() -> None:
    # Python ignores it, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(_installed("pirc"), sys.argv)


def compare() -> None:
    runpy.run_path(_installed("pirc-compare"), run_name="__main__")
