"""Every program of PIRC_MODELS compiles, or is refused for a known cause."""

import pytest

from harness import tool
from harness.published import PROGRAMS, REFUSED, arguments_of
from harness.toolchain import symbols


def test_no_program_is_left_out(models):
    folders = {path.name for path in models.iterdir() if path.is_dir()} - {"ocr-images"}
    assert folders == {*PROGRAMS, *(file.split("/")[0] for file in REFUSED)}


@pytest.mark.parametrize("name", PROGRAMS)
def test_it_compiles(models, tmp_path, name):
    output = tmp_path / "subject.o"
    tool.pirc("compile", *arguments_of(name, models, tmp_path), "-o", output, "--cpu", "native")
    assert "subject_model" in symbols(output, "--defined-only")
    for file in tmp_path.iterdir():
        file.unlink()


@pytest.mark.parametrize("file", REFUSED)
def test_it_is_refused(models, tmp_path, file):
    with pytest.raises(tool.ToolError, match=f"(?s)exit status 1: .*{REFUSED[file]}"):
        tool.compile_library(models / file, tmp_path)
