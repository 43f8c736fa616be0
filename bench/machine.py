"""What the peers find in this machine's CPU."""

import os
import platform
import re
from pathlib import Path

IS_ARM = platform.machine() == "aarch64"


def description() -> list[str]:
    """The CPU's model and flags, and the limit that `--avx2` sets."""
    fields = r"^(?:model name|flags|CPU part|Features)\s*:\s*(.*)"
    found = re.findall(fields, Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return [*sorted(set(found)), os.environ.get("ONEDNN_MAX_CPU_ISA", "")]


def has_any(*flags: str) -> bool:
    return not set(" ".join(description()).split()).isdisjoint(flags)


def has_bfloat16() -> bool:
    return has_any("avx512_bf16", "bf16")


def saturates_byte_products() -> bool:
    """Without VNNI, the peers multiply bytes with `vpmaddubsw`, whose sums have 16 bits."""
    return not IS_ARM and not has_any("avx512_vnni", "avx_vnni")
