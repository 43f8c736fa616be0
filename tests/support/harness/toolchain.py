"""Runs pirc, the C compiler and the programs that they make, as a user would in a shell."""

import multiprocessing
import re
import subprocess

import numpy as np

from harness.environment import PIRC, ROOT

BUILD = PIRC.parent
INCLUDE = ROOT / "src/runtime/include"
PROGRAMS = ROOT / "tests/support/programs"
RUNTIME_LIBRARIES = ("-lpirc_runtime", "-lm", "-lpthread")
ARM = "aarch64-linux-gnu"
ARM_TOOLS = {"compiler": f"{ARM}-gcc", "runtime": BUILD / ARM}
STRICT = ("-Wall", "-Wextra", "-Wpedantic", "-Werror")


def attempt(*command, timeout=1800, **options):
    words = [str(word) for word in command]
    return subprocess.run(
        words, capture_output=True, text=True, errors="replace", timeout=timeout, **options
    )


def complaint(result, status=1):
    """The message of a finished command, which must have that exit status."""
    assert result.returncode == status, f"{result.args}\n{result.stdout}\n{result.stderr}"
    return result.stderr


def succeeded(*results):
    """The standard output of finished commands, none of which may have failed."""
    for result in results:
        complaint(result, 0)
    return "".join(result.stdout for result in results)


def run(*command, **options):
    return succeeded(attempt(*command, **options))


def refusal(*command, status=1, **options):
    return complaint(attempt(*command, **options), status)


def succeeds_in_a_fork(function, *arguments):
    """A function that hangs fails too."""
    child = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    child.start()
    child.join(120)
    child.kill()
    return child.exitcode == 0


def compile_model(model, output, *flags, **options):
    run(PIRC, "compile", model, "-o", output, *flags, **options)
    return output


def link(output, *arguments, compiler="cc", runtime=BUILD):
    folders = ["-I", INCLUDE, "-I", output.parent, "-L", runtime]
    run(compiler, *STRICT, *arguments, *folders, *RUNTIME_LIBRARIES, "-o", output)
    return output


def text_file(path, text):
    path.write_text(text)
    return path


def contents_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def symbols(path, *flags):
    """The names that nm lists, without their versions."""
    listing = run("nm", "--format=just-symbols", *flags, path)
    return {name.split("@")[0] for name in listing.split()}


def needed_libraries(path):
    return set(re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "--dynamic", path)))


class Runner:
    """tests/support/programs/run_on_files.c, linked to a model that has the name `subject`."""

    def __init__(self, path, *arguments, **options):
        self.path = link(path, PROGRAMS / "run_on_files.c", *arguments, **options)

    def command(self, batch, emulator=(), weights="-"):
        batch.tofile(self.path.with_suffix(".in"))
        files = [weights, self.path.with_suffix(".in"), self.path.with_suffix(".out")]
        return [*emulator, self.path, *files, *batch.shape]

    def output(self):
        """The elements that the last run wrote."""
        return np.fromfile(self.path.with_suffix(".out"), np.float32)

    def __call__(self, batch, env=None, **options):
        """The instruction set that ran, and the first output."""
        instruction_set, *sizes = run(*self.command(batch, **options), env=env).split()
        return instruction_set, self.output().reshape([int(size) for size in sizes])


def arm_emulator(cpu):
    return ("qemu-aarch64", "-cpu", cpu, "-L", f"/usr/{ARM}")


def arm_runner(folder, text, *flags):
    """For a program in IR text."""
    program = text_file(folder / "m.pir", text)
    code = compile_model(program, folder / "subject.o", "--triple", ARM, *flags)
    return Runner(folder / "app", code, **ARM_TOOLS)
