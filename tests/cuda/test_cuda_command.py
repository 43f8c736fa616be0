"""`--target cuda` on the command line, and what its outputs link to."""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from harness import emulated_gpu, tool
from harness.compare import difference
from harness.digits import DIGITS
from harness.environment import PIRC, ROOT
from harness.nvrtc import TOOLKIT
from harness.real_models import REAL_MODELS
from harness.toolchain import (
    PROGRAMS,
    Runner,
    compile_model,
    link,
    needed_libraries,
    refusal,
    run,
    symbols,
)

CUDA = ("--target", "cuda")
RUNNABLE = (*CUDA, emulated_gpu.RUNNABLE_CUBINS)


def on_emulator(**settings):
    return os.environ | emulated_gpu.process_environment(**settings)


@pytest.mark.parametrize("output", ["subject.o", "libsubject.a", "libsubject.so"])
def test_a_c_program_needs_only_the_driver(digits_answers, tmp_path, output):
    images, expected = digits_answers
    compile_model(
        DIGITS / "json", tmp_path / output, "--name", "subject", *RUNNABLE, "--arch", "sm_90"
    )
    runner = Runner(tmp_path / "runner", tmp_path / output)
    assert not [
        name
        for name in needed_libraries(runner.path)
        if re.search("cu|nv|std", name) and "subject" not in name
    ]

    name, actual = runner(images, env=on_emulator())
    assert (name, difference(actual, expected)) == ("sm_90", None)


def test_archives_for_both_devices_link_into_one_program(tmp_path):
    compile_model(DIGITS / "json", tmp_path / "libsubject.a", "--name", "subject", *tool.CUDA)
    other = compile_model(
        DIGITS / "json", tmp_path / "libother.a", "--name", "other", "--cpu", "native"
    )
    assert not [name for name in symbols(other) if re.search("cuda|dlopen", name)]
    program = link(
        tmp_path / "both",
        PROGRAMS / "run_on_files.c",
        "-u",
        "other_model",
        other,
        tmp_path / "libsubject.a",
    )
    assert symbols(program) >= {"other_model", "subject_model"}


def test_without_a_driver(digits, tmp_path):
    (tmp_path / "libcuda.so.1").touch()
    broken = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    assert "needs the NVIDIA driver, which cannot be loaded" in refusal(
        PIRC, "bench", digits, env=broken
    )
    assert "there is no NVIDIA driver" in refusal(PIRC, "bench", DIGITS / "json", *CUDA, env=broken)


def test_every_function_is_in_the_real_libraries(digits, tmp_path):
    """The toolkit's stub has all the driver's functions, and refuses to start."""
    (tmp_path / "libcuda.so.1").symlink_to(TOOLKIT / "lib64/stubs/libcuda.so")
    message = refusal(PIRC, "bench", digits, env=os.environ | {"LD_LIBRARY_PATH": str(tmp_path)})
    assert "is the CUDA Toolkit's stub" in message
    declared = (ROOT / "src/runtime/cuda/interfaces.h").read_text()
    for prefix in ("cublasLt", "cudnn"):
        library = run(
            "cc", f"-L{TOOLKIT}/lib64", f"-B{TOOLKIT}/lib64", f"-print-file-name=lib{prefix}.so"
        ).strip()
        names = set(re.findall(rf", ({prefix}\w+),", declared))
        assert len(names) > 5 and names <= symbols(library, "--dynamic")


def test_run_and_bench_compile_for_the_card(digits_answers, tmp_path):
    images, expected = digits_answers
    np.save(tmp_path / "images.npy", images)
    words = [DIGITS / "json", *RUNNABLE, f"--input=image={tmp_path}/images.npy"]
    environment = on_emulator(card=86)
    run(PIRC, "run", *words, "--output-dir", tmp_path, env=environment)
    assert difference(np.load(tmp_path / "0.npy"), expected) is None
    timing = json.loads(
        run(PIRC, "bench", *words, "--seconds=0", "--profile", "--json", env=environment)
    )
    assert timing["instruction_set"] == "sm_86"
    assert len(timing["kernels"]) >= 3
    assert all(kernel["median_ms"] > 0 for kernel in timing["kernels"])


def test_the_emulator_refuses_a_cubin_without_its_ptx():
    said = refusal(PIRC, "bench", DIGITS / "json", *CUDA, env=on_emulator())
    assert "the emulator executes PTX, which a cubin holds only with" in said


def test_toolkit_12(digits_answers, tmp_path):
    images, expected = digits_answers
    folder = run(
        ROOT / "scripts/venv", "nvrtc12", ROOT / "tests/support/requirements/nvrtc12.txt"
    ).strip()
    (nvrtc,) = Path(folder).glob("lib/*/site-packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.12")
    library = tmp_path / "old.so"
    report = run(
        PIRC,
        "compile",
        DIGITS / "json",
        "-o",
        library,
        *RUNNABLE,
        "--arch=sm_70,sm_80",
        "--nvrtc",
        nvrtc,
    )
    assert re.search(r"driver +525 \(CUDA 12.0\) or newer; for the PTX, one for CUDA 12.\d", report)
    np.save(tmp_path / "images.npy", images)
    command = [
        PIRC,
        "run",
        library,
        f"--input=image={tmp_path}/images.npy",
        "--output-dir",
        tmp_path,
    ]
    run(*command, env=on_emulator(card=70, version=12000))
    assert difference(np.load(tmp_path / "0.npy"), expected) is None
    assert "the compute_80 code" in refusal(*command, env=on_emulator(card=90, version=12000))


@pytest.mark.parametrize(
    ("precision", "architectures", "instruction"),
    [
        ("fp16", "sm_75", "m16n8k8.row.col.f32.f16"),
        ("fp16", "sm_80", "m16n8k16.row.col.f32.f16"),
        ("bf16", "sm_90", "m16n8k16.row.col.f32.bf16"),
        ("tf32", "sm_80", "m16n8k8.row.col.f32.tf32"),
    ],
)
def test_tensor_core_code_assembles(tmp_path, precision, architectures, instruction):
    output = compile_model(
        DIGITS / "json", tmp_path / "a.o", *CUDA, "--arch", architectures, "--precision", precision
    )
    assert f"mma.sync.aligned.{instruction}".encode() in output.read_bytes()


def test_the_same_command_writes_the_same_object(tmp_path):
    first, second = (
        compile_model(
            DIGITS / "json", tmp_path / name, "--name=a", *CUDA, "--arch=sm_80"
        ).read_bytes()
        for name in ("one.o", "two.o")
    )
    assert first == second
    assert b"ld.global.nc.v4" in first and b"mma.sync" not in first


def test_spills_are_reported(tmp_path):
    report = run(
        PIRC,
        "compile",
        DIGITS / "json",
        "-o",
        tmp_path / "a.o",
        *CUDA,
        "--arch=sm_80",
        "--nvrtc-flag=--ptxas-options=--maxrregcount=24",
        "--nvrtc-flag=--ptxas-options=--override-directive-values",
    )
    assert re.search(r"spills +kernel\d+ on sm_80", report)


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--arch", "sm_80"], 2, "--arch needs --target cuda"),
        (["--precision", "fp16"], 2, "--precision fp16 needs --target cuda"),
        (["--cuda-libs"], 2, "--cuda-libs needs --target cuda"),
        ([*CUDA, "--cpu", "native"], 2, "--cpu does not apply to --target cuda"),
        ([*CUDA, "--arch", "8.0"], 2, '"8.0" is not like sm_80'),
        ([*CUDA, "--arch", "sm_90a"], 2, '"sm_90a" is not like sm_80'),
        ([*CUDA, "--arch", "sm_81"], 2, "cannot compile for sm_81; it has .*sm_80"),
        ([*CUDA, "--arch", "sm_61"], 2, "sm_61 is too old"),
        ([*CUDA, "--arch", "sm_80,compute_80"], 2, "are the same"),
        ([*CUDA, "--arch", "sm_75", "--precision", "bf16"], 2, "--precision bf16 needs sm_80"),
        ([*CUDA, "--precision", "fp16", "-O0"], 2, "--precision needs the pass pack-weights"),
        ([*CUDA, "--nvrtc", "missing.so"], 1, "--nvrtc: .*missing.so"),
        ([*CUDA, "--nvrtc-flag=--nonsense"], 1, "NVRTC failed.*--nonsense"),
    ],
)
def test_flags_that_do_not_fit(tmp_path, flags, status, message):
    said = refusal(PIRC, "compile", DIGITS / "json", "-o", tmp_path / "a.o", *flags, status=status)
    assert re.search(message, said), said
    assert not list(tmp_path.iterdir())


# All the programs that compile for the CPU. Those that read text must also fit their registers.
WITHOUT_PICTURES = {"fit-a-line": "__model__", "ifelse": "model.json"}
QUICK = ("ppocr-v2-cls", "ppocr-v2-en-rec", *WITHOUT_PICTURES)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.long] * (name not in QUICK))
        for name in (*REAL_MODELS, *WITHOUT_PICTURES)
    ],
)
def test_a_model_compiles_for_three_cards_and_links(models, paddles, tmp_path, name):
    if model := REAL_MODELS.get(name):
        program = [model.with_weights(models, paddles[model.format]), *model.flags]
    else:
        program = [models / name / WITHOUT_PICTURES[name]]
    output = tmp_path / "subject.o"
    report = run(PIRC, "compile", *program, "-o", output, *CUDA, "--arch", "sm_75,sm_80,sm_90")
    assert "for sm_75, sm_80, sm_90, compute_90" in report
    if re.search("ocr|textline|slanet", name):
        assert re.search("spills +none", report), report
    assert "subject_model" in symbols(Runner(tmp_path / "runner", output).path)
    shutil.rmtree(tmp_path)
