"""No command writes over what it reads or what is the user's, or leaves stale results."""

import os
import shutil
import subprocess

import numpy as np
import pytest

from harness import launching
from harness.environment import PIRC
from harness.ir_text import text_program
from harness.tool import CUDA
from harness.toolchain import compile_model, contents_of, refusal, run, succeeded, text_file
from harness.weight_files import record_of

X = np.arange(8, dtype=np.float32).reshape(2, 4)
OPS = [
    '%w = builtin.parameter() {name = "w"} : float32[4]',
    "%a = pd_op.add(%x, %w)",
    "%b = pd_op.relu(%a)",
    "%c = pd_op.scale(%b) {scale = 2.0}",
]
COMPILE = "compile m.pir --cpu native"
RUN = "run m.pir --input x=x.npy"
BENCH = "bench m.pir --input x=x.npy --seconds 0"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The current one, with a model of three outputs and all that commands read beside it."""
    monkeypatch.chdir(tmp_path)
    text_file(tmp_path / "m.pir", text_program(*OPS, outputs="%a, %b, %c"))
    (tmp_path / "w").write_bytes(record_of(np.ones(4, np.float32)))
    np.save("x.npy", X)
    text_file(tmp_path / "ops.pir", "pir 1\n")
    text_file(tmp_path / "rank_mapping.csv", "[ring_id -> ranks]\n0,0\n")
    text_file(tmp_path / "key", "ab" * 32)
    (tmp_path / "out").mkdir()
    return tmp_path


def pirc(command):
    return run(PIRC, *command.split())


def everything_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_refused_whole(folder, command, cause="this command reads it"):
    before = everything_in(folder)
    assert cause in refusal(PIRC, *command.split())
    assert everything_in(folder) == before


@pytest.mark.parametrize(
    "command",
    [
        f"{COMPILE} -o a.o --depfile m.pir",
        f"{COMPILE} -o a.o --depfile out/../w",
        f"{COMPILE} -o a.o --depfile rank_mapping.csv",
        f"{COMPILE} -o a.o --depfile ops.pir --op-library ./ops.pir",
        "grad m.pir --of c --wrt x -o m.pir",
        "grad m --of c --wrt x -o ./m.pir",
        "grad m.pir --of c --wrt x -o ops.pir --op-library ops.pir",
        f"{BENCH} --trace x.npy",
        f"{BENCH} --trace w",
        f"{BENCH} --trace key --key-file key",
    ],
)
def test_an_output_that_names_an_input_is_refused(folder, command):
    assert_refused_whole(folder, command)


@pytest.mark.parametrize(
    ("read", "written", "command"),
    [
        ("m.pir", "a.so", f"{COMPILE} -o a.so"),
        ("w", "a.h", f"{COMPILE} -o a.o"),
        ("w", "a.weights", f"{COMPILE} -o a.o --weights external"),
        ("w", "g.pir", "grad m.pir --of c --wrt x -o g.pir"),
        ("m.pir", "out/01-decompose.pir", "opt m.pir --passes decompose --dump-ir out"),
        ("m.pir", "out/00-input.pir", f"{COMPILE} -o a.o --dump-ir out"),
        ("w", "out/host.ll", f"{COMPILE} -o a.o --dump-ir out"),
        ("x.npy", "out/host.ll", f"{RUN} --output-dir out --dump-ir out"),
        ("key", "out/00-input.pir", "serve m.pir --message m --key-file key --dump-ir out"),
        ("x.npy", "out/0.npy", f"{RUN} --output-dir out"),
        ("w", "out/2.npy", f"{RUN} --output-dir out"),
        ("x.npy", "out/0000-a.npy", f"{RUN} --output-dir results --dump-values out"),
    ],
)
@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_output_that_is_an_input_under_another_name_is_refused(
    folder, read, written, command, link
):
    link(folder / read, written)
    cause = "pirc did not write" if written == "a.h" else "this command reads it"
    assert_refused_whole(folder, command, cause)


def test_an_earlier_output_that_is_now_read_stays(folder):
    pirc(f"{COMPILE} -o a.so --weights external")
    pirc(f"{COMPILE} -o b.o")
    pirc(f"{RUN} --output-dir out")
    assert_refused_whole(folder, f"{COMPILE} -o b.o --link b.o")
    assert_refused_whole(folder, "bench a.so --seconds 0 --trace a.so")
    assert_refused_whole(folder, "bench a.so --seconds 0 --trace a.weights")
    assert_refused_whole(folder, "run m.pir --outputs a --input x=out/2.npy --output-dir out")


@pytest.mark.parametrize("command", ["translate m.pir", "shapes m.pir", "opt m.pir", "ops m.pir"])
def test_standard_output_may_not_be_added_to_an_input(folder, command):
    before = everything_in(folder)
    with open("m.pir", "a") as file:
        result = subprocess.run([PIRC, *command.split()], stdout=file, stderr=subprocess.PIPE)
    assert result.returncode == 1 and b"cannot write standard output" in result.stderr
    assert everything_in(folder) == before


def test_two_outputs_may_not_share_a_place(folder):
    assert_refused_whole(folder, f"{COMPILE} -o a.o --depfile out/../a.h", "two of this command's")


def test_a_gradient_program_is_written_only_to_a_name_that_can_be_read(folder):
    command = "grad m.pir --of c --wrt x -o g.json"
    assert "must end in .pir" in refusal(PIRC, *command.split(), status=2)


@pytest.mark.parametrize("flags", ["-o app.o", "-o app.a", "-o app.so", "-o b.o --depfile app.h"])
def test_the_users_header_stays(folder, flags):
    text_file(folder / "app.h", "/* Written by hand. */\nint count_pages(void);\n")
    assert_refused_whole(folder, f"{COMPILE} {flags}", "app.h: pirc did not write the header")


@pytest.mark.parametrize("text", ["", '/* Written by pirc from "old.json". Do not edit.\n */\n'])
def test_an_empty_or_generated_header_is_replaced(folder, text):
    text_file(folder / "app.h", text)
    compile_model("m.pir", "app.o", "--cpu", "native")
    assert "app_model" in (folder / "app.h").read_text()


@pytest.mark.cuda
def test_a_dump_replaces_only_its_own_cuda_headers(folder):
    command = f"compile m.pir -o a.o {' '.join(CUDA)} --dump-ir out"
    own = text_file(folder / "out/tiles.cuh", "// Mine.\n")
    assert_refused_whole(folder, command, "tiles.cuh: pirc did not write the header")
    own.unlink()
    pirc(command)
    pirc(command)


def test_a_run_removes_its_stale_outputs_and_nothing_else(folder):
    pirc(f"{RUN} --output-dir out")
    shutil.copy("out/2.npy", "out/5.npy")
    shutil.copy("out/2.npy", "out/02.npy")
    np.save("out/2024.npy", X)
    text_file(folder / "out/notes.txt", "mine")
    before = contents_of(folder / "out")
    pirc(f"{RUN} --output-dir out --outputs c")
    after = contents_of(folder / "out")
    np.testing.assert_array_equal(np.load("out/0.npy"), 2 * (X + 1))
    del after["0.npy"]
    assert after == {name: before[name] for name in ("5.npy", "02.npy", "2024.npy", "notes.txt")}


def test_a_failed_run_removes_nothing(folder):
    pirc(f"{RUN} --output-dir out")
    np.save("x.npy", X[0])
    assert_refused_whole(folder, f"{RUN} --output-dir out --outputs c", "rank")


def test_a_users_file_that_would_pass_for_an_output_is_neither_removed_nor_left_beside(folder):
    np.save("out/3.npy", X)
    assert_refused_whole(folder, f"{RUN} --output-dir out", "out/3.npy would pass for one more")


def test_a_run_on_fewer_ranks_leaves_no_outputs_of_the_others(folder):
    pirc(f"{COMPILE} -o m.so")
    command = [PIRC, "run", "m.so", "--input", "x=x.npy", "--output-dir", "out", "--threads", 1]
    for ranks in (3, 2):
        succeeded(*launching.launch_as_paddle(ranks, command))
        written = {str(file.parent) for file in everything_in(folder / "out")}
        assert written == {f"{folder}/out/rank_{rank}" for rank in range(ranks)}


def test_dumped_values_are_all_of_the_last_run(folder):
    pirc(f"{RUN} --output-dir results --dump-values out")
    assert len(contents_of(folder / "out")) == 4
    np.save("out/0007-mine.npy", X)
    with open("out/values.tsv", "a") as table:
        table.write("../x.npy\tx\tdata\tfloat32[2, 4]\n")
    pirc(f"{RUN} --output-dir results --dump-values out --outputs a")
    assert contents_of(folder / "out").keys() == {"0000-a.npy", "0007-mine.npy", "values.tsv"}
    assert (folder / "x.npy").exists()


def test_the_users_table_of_values_stays(folder):
    text_file(folder / "out/values.tsv", "day\tprice\n")
    command = f"{RUN} --output-dir results --dump-values out"
    assert_refused_whole(folder, command, "pirc did not write the table")
