"""A small program, and edited copies of it."""

import re
from pathlib import Path

PYRAMID = Path(__file__).with_suffix(".pir")


def edited(folder, *changes):
    """Each change is a regular expression and its replacement."""
    text = PYRAMID.read_text()
    for pattern, replacement in changes:
        text, count = re.subn(pattern, replacement, text)
        assert count > 0, pattern
    path = folder / "edited.pir"
    path.write_text(text)
    return path


def renaming(value, name):
    quoted = name.replace("\\", "\\\\").replace('"', '\\"')
    return rf"%{value}\b", lambda _: f'%"{quoted}"'


# Each of the forms gives some of these characters a meaning.
AWKWARD_NAME = '</script><b id=injected>&amp; "宽" \\N # {{dump}} (a, b): ='
