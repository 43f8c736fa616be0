"""The files and the report of `pirc compile`."""

import os
import re
import resource
import shutil

import pytest

from harness.digits import DIGITS
from harness.environment import PIRC
from harness.ir_text import text_program
from harness.toolchain import (
    INCLUDE,
    STRICT,
    compile_model,
    contents_of,
    refusal,
    run,
    symbols,
    text_file,
)

EVERY_FILE = ("--cpu", "native", "--weights", "external", "--depfile", "digits.d")


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


def give_unknown_op(model):
    program = model / "inference.json"
    program.write_text(program.read_text().replace('"1.relu"', '"1.no_such_op"'))


DAMAGES = {
    "inference.json": lambda model: truncate(model / "inference.json"),
    "truncated": lambda model: truncate(model / "inference.pdiparams"),
    "--params": lambda model: (model / "inference.pdiparams").unlink(),
    "no_such_op": give_unknown_op,
}


@pytest.fixture
def earlier(tmp_path):
    """A folder with the files of an earlier compilation."""
    folder = tmp_path / "earlier"
    folder.mkdir()
    for name in ("digits.o", "digits.weights", "digits.d"):
        text_file(folder / name, f"the earlier {name}")
    text_file(folder / "digits.h", '/* Written by pirc from "earlier.json". */')
    return folder


def assert_refused_whole(model, folder, cause, **options):
    before = contents_of(folder)
    command = [PIRC, "compile", model, "-o", "digits.o", *EVERY_FILE]
    assert cause in refusal(*command, cwd=folder, **options)
    assert contents_of(folder) == before


@pytest.mark.parametrize("cause", DAMAGES)
def test_a_bad_model_leaves_the_earlier_files(model, earlier, cause):
    DAMAGES[cause](model)
    assert_refused_whole(model, earlier, cause)


@pytest.mark.parametrize("name", ["digits.h", "digits.weights", "digits.d"])
def test_no_file_is_replaced_unless_all_can_be(model, earlier, name):
    (earlier / name).unlink()
    (earlier / name).mkdir()
    assert_refused_whole(model, earlier, f"cannot write {name}")


@pytest.mark.parametrize("limit", [0, 12_000])
def test_a_failed_write_leaves_the_earlier_files(model, earlier, tmp_path, limit):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    assert_refused_whole(
        model,
        earlier,
        "File too large",
        env={**os.environ, "TMPDIR": str(scratch)},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert not list(scratch.iterdir())


def test_a_success_replaces_every_file(model, earlier):
    before = contents_of(earlier)
    compile_model(model, "digits.o", *EVERY_FILE, cwd=earlier)
    after = contents_of(earlier)
    assert after.keys() == before.keys()
    assert all(after[name] != before[name] for name in before)


@pytest.mark.parametrize("name", ["subject.o", "libsubject.a", "libsubject.so"])
def test_the_same_model_gives_the_same_bytes_from_any_folder(built, tmp_path, name):
    elsewhere = shutil.copytree(DIGITS / "json", tmp_path / "另一个 folder")
    one_cpu = {min(os.sched_getaffinity(0))}
    compile_model(
        ".",
        name,
        "--name",
        "subject",
        cwd=elsewhere,
        env={"TMPDIR": str(elsewhere), "TZ": "Asia/Shanghai"},
        preexec_fn=lambda: os.sched_setaffinity(0, one_cpu),
    )
    for file in (built / name, (built / name).with_suffix(".h")):
        assert (elsewhere / file.name).read_bytes() == file.read_bytes()


def test_the_report_and_the_header_state_the_interface(tmp_path):
    flags = ["--shape", "image=[B,1,H,W]", "--assume", "B % 4 == 0", "--outputs", "pool2d_0.tmp_0"]
    report = run(PIRC, "compile", DIGITS / "legacy", "-o", tmp_path / "pooled.o", *flags)
    for text in (report, (tmp_path / "pooled.h").read_text()):
        assert re.search(r"image.*\[B, 1, H, W\]", text)
        assert re.search(r"pool2d_0.tmp_0.*\[B, 12, .*H // 2.*, .*W // 2.*\]", text)
        assert "B % 4 == 0" in text
    assert re.search(r"kernels +\d+ .* for x86-64-v4, x86-64-v3, x86-64\n", report)
    for label in ("code", "weights", "workspace"):
        assert re.search(rf"{label} +[\d.]+ (B|bytes|[kKM]i?B)", report)


@pytest.mark.parametrize(
    ("stem", "name"),
    [("PP-OCR v3.det", "PP_OCR_v3_det"), ("3x3", "model_3x3"), ("检测", "u68c0u6d4b")],
)
def test_any_file_name_gives_a_c_name(tmp_path, stem, name):
    output = compile_model(DIGITS / "json", tmp_path / f"{stem}.o", "--cpu", "native")
    assert f"{name}_model" in symbols(output, "--defined-only")


def test_names_from_the_model_stay_text_in_the_header(model, tmp_path):
    program = model / "inference.json"
    name = r'"*/ #error ??/\n/* \\"'
    program.write_text(program.read_text().replace('"image"', name))
    compile_model(model, tmp_path / "odd.o", "--cpu", "native")
    assert "#error" in (tmp_path / "odd.h").read_text()
    run("cc", "-std=c99", *STRICT, "-fsyntax-only", "-I", INCLUDE, tmp_path / "odd.h")


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (["-o", "digits.exe"], 2, "must end in .o, .a or .so"),
        (["-o", "digits.o", "--name", "my-model"], 2, "such as my_model"),
        (["-o", "digits.o", "--name", "pirc_x"], 2, "the prefix pirc is the runtime's"),
        (["-o", "missing/digits.o"], 1, "there is no folder missing"),
    ],
)
def test_a_bad_destination_is_refused(tmp_path, flags, status, cause):
    assert cause in refusal(PIRC, "compile", DIGITS / "json", *flags, status=status, cwd=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "triple",
    [
        "aarch64-linux-android24",
        "x86_64-linux-musl",
        "x86_64-alpine-linux",
        "aarch64-linux-ohos",
        "x86_64-linux-uclibc",
        "x86_64-linux-gnux32",
        "aarch64-linux-gnu_ilp32",
        "aarch64_be-linux-gnu",
        "x86_64-windows-gnu",
        "arm64-apple-macos",
        "riscv64-linux-gnu",
    ],
)
def test_a_foreign_triple_is_refused_before_the_model_is_read(triple):
    message = refusal(PIRC, "compile", "missing", "-o", "m.so", "--triple", triple, status=2)
    assert f'"{triple}" is not supported; use x86_64-linux-gnu or aarch64-linux-gnu' in message


@pytest.mark.parametrize("triple", ["x86_64-pc-linux-gnu", "x86_64-redhat-linux", "arm64-linux"])
def test_a_supported_triple_may_be_spelled_as_distributions_do(tmp_path, triple):
    model = text_file(tmp_path / "m.pir", text_program())
    header = run("readelf", "-h", compile_model(model, tmp_path / "m.o", "--triple", triple))
    assert ("X86-64" if triple.startswith("x86") else "AArch64") in header
