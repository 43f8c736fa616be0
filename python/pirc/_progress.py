"""Shows a command's progress line, and still captures its messages."""

import contextlib
import os
import subprocess
import tempfile
import tty
from collections.abc import Sequence

from ._options import FilePath

_STANDARD_ERROR = 2
_MESSAGE_START = b"pirc: "


def run_captured(
    command: Sequence[FilePath], shows_progress: bool
) -> subprocess.CompletedProcess[bytes]:
    if not (shows_progress and os.isatty(_STANDARD_ERROR)):
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    # The command draws the line only on a terminal, so it gets one.
    reader, writer = os.openpty()
    with open(reader, "rb", buffering=0) as terminal, tempfile.TemporaryFile() as output:
        with open(writer, "wb"):
            tty.setraw(writer)
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=writer
            )
        messages = b""
        with process:
            try:
                # A terminal ends with an error, once its writer has gone.
                with contextlib.suppress(OSError):
                    while chunk := terminal.read(4096):
                        drawn = b"" if messages else chunk.partition(_MESSAGE_START)[0]
                        os.write(_STANDARD_ERROR, drawn)
                        messages += chunk[len(drawn) :]
            except BaseException:
                process.terminate()
                raise
        output.seek(0)
        return subprocess.CompletedProcess(command, process.returncode, output.read(), messages)
