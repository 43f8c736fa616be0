"""Writes small programs as IR text."""

import json
import re


def text_program(*ops, inputs="%x: float32[N, 4]", outputs="%x"):
    """The ops start on line 2. The outputs are called y, y1, y2 and so on."""
    names = json.dumps([f"y{index or ''}" for index in range(outputs.count("%"))])
    ending = f"builtin.output({outputs}) {{names = {names}}}"
    return "\n".join([f"pir 1 program({inputs}) {{", *ops, ending, "}"])


def with_prefix(name, ops):
    """Turns %x into %name.x, so that the ops of many cases can share a program."""
    return re.sub(r"%(\w+)", rf"%{name}.\1", ops)
