"""`pirc quantize`."""

from pathlib import Path

from harness import tool


def quantize_with_pirc(
    _compiler: Path, program: Path, flags: list[str], samples: Path, name: str, folder: Path
) -> Path:
    """The compiler is an argument so that the cache is keyed by it."""
    output = folder / f"{name}.pir"
    tool.pirc("quantize", program, *flags, "--samples", samples, "-o", output)
    return output
