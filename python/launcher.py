#!python
"""Becomes the package's command of the same name, without the time that importing it takes."""

import importlib.util
import os
import runpy
import signal
import sys

package = importlib.util.find_spec("pirc")
assert package and package.origin
name = os.path.basename(__file__)
command = os.path.join(os.path.dirname(package.origin), "bin", name)
if name == "pirc-compare":
    # It imports Paddle, so it needs this environment's interpreter.
    runpy.run_path(command, run_name="__main__")
else:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(command, sys.argv)
