#!/usr/bin/env python3
"""Runs a model in PaddlePaddle and in pirc, and names the op or the pass at which they part.

Run it with a Python that has Paddle: release 3 for a .json program, release 2 for a .pdmodel.
Other flags, such as --shape and --cpu, go to pirc. Exit status: 0 they agree, 1 they differ or an
input is bad, 2 bad usage.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Value = dict[str, Any]  # an entry of `pirc shapes --format json`

NOT_COMPUTED = ("feed", "data", "parameter", "combine", "full_int_array")


class Failure(Exception):
    """The comparison cannot be made."""


class Pirc:
    def __init__(self, arguments: argparse.Namespace, flags: list[str]) -> None:
        self._tool = arguments.pirc
        self._model = [str(arguments.program), *(f"--shape={each}" for each in arguments.shape)]
        self._flags = [*flags, *(f"--input={each}" for each in arguments.input)]

    def shapes(self) -> Any:
        return json.loads(self._call("shapes", *self._model, "--format=json"))

    def passes(self) -> list[str]:
        """Those that can be turned off, in the order in which they run."""
        listed = self._call("run", "--help").split("Skip a pass, one of:")[1].split(" --")[0]
        return listed.split()

    def run(self, *flags: str) -> list[Array]:
        with tempfile.TemporaryDirectory() as folder:
            self._call("run", *self._model, *self._flags, *flags, f"--output-dir={folder}")
            files = sorted(Path(folder).glob("*.npy"), key=lambda file: int(file.stem))
            return [np.load(file) for file in files]

    def _call(self, *words: str) -> str:
        result = subprocess.run([self._tool, *words], capture_output=True, text=True)
        if result.returncode != 0:
            raise Failure(result.stderr.strip())
        return result.stdout


def run_paddle(program_file: Path, feed: dict[str, Array], names: list[str]) -> dict[str, Array]:
    """Those of the named values that Paddle can fetch: none from inside a branch or a loop."""
    try:
        import paddle
    except ImportError:
        raise Failure(f"{sys.executable} has no PaddlePaddle: pip install paddlepaddle") from None
    is_json = program_file.suffix == ".json"
    if paddle.__version__.startswith("2.") == is_json:
        needed = "3" if is_json else "2"
        raise Failure(f"{program_file.name} needs Paddle {needed}, not {paddle.__version__}")
    paddle.enable_static()
    executor = paddle.static.Executor(paddle.CPUPlace())
    load = paddle.static.load_inference_model
    if program_file.suffix:
        program = load(str(program_file.with_suffix("")), executor)[0]
    else:
        program = load(str(program_file.parent), executor, model_filename=program_file.name)[0]
    values = (json_values if is_json else legacy_values)(program, program_file)
    known = [name for name in names if name in values]
    arrays = executor.run(program, feed=feed, fetch_list=[values[name] for name in known])
    return dict(zip(known, map(np.array, arrays), strict=True))


def json_values(program: Any, file: Path) -> dict[str, Any]:
    stored = json.loads(file.read_text())["program"]["regions"][0]["blocks"][0]["ops"]
    block = program.global_block()
    values: dict[str, Any] = {}
    for op, entry in zip(block.ops, stored, strict=True):
        if entry["#"] == "1.fetch":
            block.remove_op(op)
        elif entry["#"] != "p":
            values.update(zip((f"%{each['%']}" for each in entry["O"]), op.results(), strict=True))
    return values


def legacy_values(program: Any, file: Path) -> dict[str, Any]:
    block = program.global_block()
    for index in reversed(range(len(block.ops))):
        if block.ops[index].type in ("feed", "fetch"):
            block._remove_op(index, sync=False)
    for variable in block.vars.values():
        variable.desc.set_need_check_feed(False)  # --shape may override a declared size
    return dict(block.vars)


def difference(actual: Array, expected: Array, tolerance: float) -> str | None:
    # Before Paddle 2.5 a scalar had shape [1]; later releases give rank 0 for the same file.
    if actual.shape != expected.shape and (actual.shape, expected.shape) != ((1,), ()):
        return f"shape {list(actual.shape)}, where Paddle has {list(expected.shape)}"
    ours, theirs = actual.astype(np.float64).ravel(), expected.astype(np.float64).ravel()
    rounded = np.isfinite(ours) & np.isfinite(theirs) & (expected.dtype.kind == "f")
    unequal = ~rounded & (actual != expected).ravel() & ~(np.isnan(ours) & np.isnan(theirs))
    if unequal.any():
        return f"{unequal.sum()} of {unequal.size} elements differ"
    error = float(np.linalg.norm(ours[rounded] - theirs[rounded]))
    norm = float(np.linalg.norm(theirs[rounded]))
    return f"relative L2 error {error / max(norm, 1e-30):.2g}" if error > tolerance * norm else None


def values_in_use(dump: Any) -> dict[str, Value]:
    """By Paddle's name for it, each computed value that is read, unless that name is used again."""
    read = {name for value in dump["values"] for name in value["operands"]}
    read |= {output["value"] for output in dump["outputs"]}
    writes = Counter(paddle_name(value["name"]) for value in dump["values"])
    return {
        value["name"]: value
        for value in dump["values"]
        if value["name"] in read and value["op"] not in NOT_COMPUTED and writes[value["name"]] == 1
    }


def paddle_name(name: str) -> str:
    return re.sub(r"#\d+$", "", name)


def compare(arguments: argparse.Namespace, pirc: Pirc) -> bool:
    """Prints its findings, and returns whether the outputs agree."""
    dump, optimised = pirc.shapes(), pirc.run()
    values = values_in_use(dump)
    outputs = [paddle_name(output["value"]) for output in dump["outputs"]]
    feed = {name: np.load(file) for name, file in (each.split("=", 1) for each in arguments.input)}
    # pirc has converted them so, and Paddle would not.
    feed = {it["name"]: feed[it["name"]].astype(it["dtype"], order="C") for it in dump["inputs"]}
    expected = run_paddle(arguments.program, feed, list(dict.fromkeys([*values, *outputs])))

    def first_difference(names: list[str], arrays: list[Array]) -> tuple[str, str] | None:
        for name, array in zip(names, arrays, strict=True):
            if found := difference(array, (feed | expected)[name], arguments.tolerance):
                return name, found
        return None

    if not (found := first_difference(outputs, optimised)):
        print(f"pirc and Paddle agree on every output, within {arguments.tolerance:g}")
        return True
    print(f"Output {outputs.index(found[0])} differs: {found[1]}")

    if first_difference(outputs, pirc.run("-O0")):
        names = [name for name in values if name in expected]
        inner = first_difference(names, pirc.run("-O0", f"--outputs={','.join(names)}"))
        if inner:
            value = values[inner[0]]
            label = f" in {value['label']}" if "label" in value else ""
            print(
                f"They part at {value['place']} ({value['op']}{label}), in {inner[0]}: {inner[1]}"
            )
        else:
            print("They part at a value that Paddle cannot show, as it is written more than once")
        return False

    passes = pirc.passes()
    for index, name in enumerate(passes):
        later = [f"--disable-pass={each}" for each in passes[index + 1 :]]
        if first_difference(outputs, pirc.run(*later)):
            print(f"They agree at -O0, and part at the pass {name}: try --disable-pass {name}")
            break
    return False


def main() -> None:
    parser = argparse.ArgumentParser("pirc-compare", description=__doc__, allow_abbrev=False)
    parser.add_argument("program", type=Path, help="the program file, with its weights beside it")
    parser.add_argument(
        "--input", action="append", default=[], metavar="NAME=FILE.npy", help="repeatable"
    )
    parser.add_argument(
        "--shape", action="append", default=[], metavar="NAME=[SIZES]", help="as for pirc"
    )
    parser.add_argument(
        "--tolerance", type=float, default=1e-4, help="of relative L2 error (default: %(default)s)"
    )
    parser.add_argument(
        "--pirc",
        type=Path,
        default=Path(__file__).with_name("pirc"),
        help="the tool (default: the one beside this script)",
    )
    arguments, flags = parser.parse_known_args()
    if not arguments.program.is_file():
        parser.error(f"{arguments.program} is not a file; name the .json or .pdmodel itself")
    if any(flag.startswith(("--outputs", "--append-argmax")) for flag in flags):
        parser.error("--outputs and --append-argmax do not apply: the model's own are compared")
    if any(flag.startswith("--state") for flag in flags):
        parser.error("--state does not apply: one run is compared, with the model's own inputs")
    try:
        sys.exit(0 if compare(arguments, Pirc(arguments, flags)) else 1)
    except (Failure, OSError) as error:
        sys.exit(f"pirc-compare: {error}")


if __name__ == "__main__":
    main()
