"""Outside projects that use an installed pirc, in folders with spaces and Chinese names."""

import os
import re
import shutil

import pytest

from harness.environment import ROOT
from harness.toolchain import BUILD, attempt, refusal, run, text_file
from harness.weight_files import perturbed, retrain

pytestmark = pytest.mark.xdist_group("installed")


def run_apart(*command, **options):
    """Runs a command, and checks that nothing it starts looks at the checkout or the build tree."""
    tracer = ["strace", "--follow-forks", "--seccomp-bpf", "--trace=%file", "--quiet=all"]
    result = attempt(*tracer, *command, **options)
    assert result.returncode == 0, f"{result.stdout}\n{result.stderr[-3000:]}"
    assert "execve(" in result.stderr
    assert not re.findall(f'"(?:{re.escape(str(ROOT))}|{re.escape(str(BUILD))})/.*', result.stderr)
    return result.stdout


class Project:
    """A sample, with its own copy of the model."""

    def __init__(self, kind, prefix, samples):
        self.model = (samples / "digits/json").rename(samples / "数字 model")
        environment = {"PATH": os.defpath, "PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
        self.options = {"cwd": samples, "env": environment}
        if kind == "Makefile":
            self.folder = samples / "make"
            self.command = ["make", "-C", self.folder, f"MODEL={self.model}"]
        else:
            self.folder = samples / "构建 folder"
            settings = ["-G", kind, f"-DCMAKE_PREFIX_PATH={prefix}", f"-DMODEL={self.model}"]
            run_apart("cmake", "-S", "cmake", "-B", self.folder, *settings, **self.options)
            self.command = ["cmake", "--build", self.folder]

    def build(self):
        """The times at which the model's object and the program were last written."""
        run_apart(*self.command, **self.options)
        files = [next(self.folder.rglob("digits.o")), self.folder / "classify"]
        return [file.stat().st_mtime_ns for file in files]

    def answer(self):
        return run_apart(self.folder / "classify", **self.options)


@pytest.mark.parametrize("kind", ["Ninja", "Unix Makefiles", "Makefile"])
def test_a_sample_builds_and_rebuilds_only_for_new_weights(prefix, samples, kind):
    project = Project(kind, prefix, samples)
    first = project.build()
    answer = project.answer()
    assert "image of 7: predicted 7" in answer
    assert project.build() == first

    retrain(project.model / "inference.pdiparams", perturbed)
    second = project.build()
    assert second[0] > first[0] and second[1] > first[1]
    assert project.answer() != answer
    assert project.build() == second


def test_the_shape_test_fails_when_the_interface_changes(prefix, samples):
    project = Project("Ninja", prefix, samples)
    command = ["ctest", "--test-dir", project.folder, "-R", "shapes", "--output-on-failure"]
    assert "0 tests failed out of 1" in run(*command)
    program = project.model / "inference.json"
    program.write_text(program.read_text().replace('"image"', '"picture"'))
    result = attempt(*command)
    assert result.returncode != 0 and "picture" in result.stdout


def configuring(prefix, folder, lines):
    start = (
        "cmake_minimum_required(VERSION 3.20)\nproject(app C)\nfind_package(pirc 0.1 REQUIRED)\n"
    )
    text_file(folder / "CMakeLists.txt", start + lines)
    return [
        "cmake",
        "-S",
        folder,
        "-B",
        folder / "build",
        "-GNinja",
        f"-DCMAKE_PREFIX_PATH={prefix}",
    ]


def test_every_argument_reaches_pirc(prefix, samples):
    lines = """
    pirc_add_model(my-model MODEL digits/legacy/inference.pdmodel NAME first_layer DEVICE cpu
      PARAMS digits/legacy SHAPE "image=[B,1,H,W]" ASSUME "B % 4 == 0" "H <= 64"
      OUTPUTS conv2d_0.tmp_0 CPU x86-64 x86-64-v3 PRECISION bf16 WEIGHTS external
      OPTIONS --dump-ir dumps)
    file(GENERATE OUTPUT where CONTENT $<TARGET_PROPERTY:my-model,PIRC_WEIGHTS_FILE>)
    """
    run(*configuring(prefix, samples, lines))
    report = run("cmake", "--build", samples / "build")
    for text in ("first_layer_model", "[B, 12, H, W]", "B % 4 == 0", "64", "x86-64-v3, x86-64\n"):
        assert text in report
    assert "bfloat16" in report
    assert os.path.getsize((samples / "build/where").read_text()) > 0
    assert list((samples / "dumps").glob("*.pir"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("pirc_add_model(m)", "MODEL is required"),
        ("pirc_add_model(m MODEL det SHAPES x)", "unknown arguments: SHAPES"),
        ("pirc_add_model(m MODEL det SHAPE)", "no value after SHAPE"),
        ("pirc_add_shape_test(t MODEL det)", "CHECK is required"),
    ],
)
def test_a_mistaken_call_is_refused(prefix, tmp_path, call, message):
    assert message in refusal(*configuring(prefix, tmp_path, call))


def test_a_cross_build_gets_the_targets_code_and_runtime(prefix, samples):
    lines = """
    pirc_add_model(digits MODEL digits/json)
    add_executable(app digits/main.c)
    target_link_libraries(app digits)
    """
    target = ["-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64"]
    run(*configuring(prefix, samples, lines), *target, "-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc")
    run("cmake", "--build", samples / "build")
    answer = run("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", samples / "build/app")
    assert "image of 7: predicted 7" in answer


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def test_the_deb_the_tarball_and_cmake_install_hold_the_same_files(packages, prefix, tmp_path):
    (deb,) = packages.glob("*.deb")
    run("dpkg-deb", "--extract", deb, tmp_path / "deb")
    run("cmake", "--install", BUILD, "--prefix", tmp_path / "installed")
    assert files_in(tmp_path / "deb/usr") == files_in(tmp_path / "installed") == files_in(prefix)
    assert {"bin/pirc", "lib/libpirc_runtime.a", "include/pirc/runtime.hpp"} <= files_in(prefix)
    assert files_in(prefix / "include") == files_in(ROOT / "src/runtime/include")
    assert "libllvm19" in run("dpkg-deb", "--field", deb, "Depends")


@pytest.mark.long
def test_a_clone_installs_a_package_that_outlives_it(tmp_path):
    clone, prefix = tmp_path / "clone", tmp_path / "prefix"
    run("git", "clone", ROOT.as_uri(), clone)
    # With the flags of scripts/test, most objects come from the compiler's cache.
    run(clone / "scripts/build", "-DPIRC_WERROR=ON")
    run("cmake", "--install", clone / "build", "--prefix", prefix)
    shutil.rmtree(clone)
    for kind in ("Ninja", "Makefile"):
        samples = shutil.copytree(prefix / "share/pirc/samples", tmp_path / kind)
        project = Project(kind, prefix, samples)
        project.build()
        assert "image of 7: predicted 7" in project.answer()
