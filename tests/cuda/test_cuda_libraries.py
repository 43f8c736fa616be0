"""What `--cuda-libs` gives to cuBLASLt's epilogues, and that no call is deprecated."""

import math
import re

import numpy as np
import pytest

from harness import tool
from harness.compare import assert_agree, relative_error
from harness.environment import PIRC, ROOT
from harness.guarded_run import run_guarded
from harness.ir_text import text_program
from harness.layers import save_layer
from harness.nvrtc import TOOLKIT
from harness.saved_program import reference_outputs
from harness.toolchain import attempt, text_file

# The least depth for which a product with so many columns goes to the library.
DEPTH, COLUMNS = 1772, 37
INPUTS = (
    f"%x: float32[N, {DEPTH}], %w: float32[{DEPTH}, {COLUMNS}], "
    f"%b: float32[{COLUMNS}], %r: float32[N, {COLUMNS}]"
)


def compile_with_libraries(folder, program, *flags):
    """The library, and the kind of each of its steps."""
    if isinstance(program, str):
        program = text_file(folder / "m.pir", program)
    library = tool.compile_library(program, folder, "cuda", ["--cuda-libs", *flags])
    listing = (folder / "cuda/cuda.launches").read_text()
    return library, re.findall(r"^step \d+: (?:pirc_)?(.*?), from", listing, re.MULTILINE)


def relu(x):
    return np.where(x > 0, x, 0)


def tanh_gelu(x, cubic=0.044715):
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + cubic * x**3)))


def spelled_gelu(cubic):
    return f"""%cube = pd_op.pow(%p) {{y = 3.0}}
        %small = pd_op.scale(%cube) {{scale = {cubic}}}
        %sum = pd_op.add(%p, %small)
        %u = pd_op.scale(%sum) {{scale = {math.sqrt(2 / math.pi)}}}
        %t = pd_op.tanh(%u)
        %gate = pd_op.scale(%t) {{scale = 1.0, bias = 1.0}}
        %half = pd_op.scale(%p) {{scale = 0.5}}
        %y = pd_op.multiply(%half, %gate)"""


BIASED = "%s = pd_op.add(%p, %b)\n"
# The ops after the product %p, what they compute, and how many kernels they leave.
EPILOGUES = {
    "bias": ("%y = pd_op.add(%b, %p)", lambda p, b, r: p + b, 0),
    "relu": ("%y = pd_op.relu(%p)", lambda p, b, r: relu(p), 0),
    "residual_first": (
        "%s = pd_op.add(%r, %p)\n%t = pd_op.add(%s, %b)\n%y = pd_op.relu(%t)",
        lambda p, b, r: relu(p + b + r),
        0,
    ),
    "residual_last": (
        BIASED + "%t = pd_op.relu(%s)\n%y = pd_op.add(%t, %r)",
        lambda p, b, r: relu(p + b) + r,
        1,
    ),
    "tanh_gelu": (
        BIASED + "%y = pd_op.gelu(%s) {approximate = true}",
        lambda p, b, r: tanh_gelu(p + b),
        0,
    ),
    "spelled_gelu": (spelled_gelu(0.044715), lambda p, b, r: tanh_gelu(p), 0),
    "other_cubic": (spelled_gelu(0.045), lambda p, b, r: tanh_gelu(p, 0.045), 1),
    "exact_gelu": (
        "%y = pd_op.gelu(%p)",
        lambda p, b, r: 0.5 * p * (1 + np.vectorize(math.erf, otypes="d")(p / math.sqrt(2))),
        1,
    ),
    "gelu_and_its_operand": (
        "%g = pd_op.gelu(%p) {approximate = true}\n%y = pd_op.subtract(%g, %p)",
        lambda p, b, r: tanh_gelu(p) - p,
        1,
    ),
    "maximum_that_keeps_nan": (
        """%zero = prim.constant() {value = dense<float32[]>[0.0]}
        %zeros = prim.broadcast(%zero) {shape = [<N>, 37]}
        %y = prim.max(%p, %zeros)""",
        lambda p, b, r: np.maximum(p, 0),
        1,
    ),
    "reshaped": (
        "%f = pd_op.unsqueeze(%p) {axis = [1]}\n%y = pd_op.add(%f, %b)",
        lambda p, b, r: (p + b)[:, None],
        0,
    ),
    "bias_of_rows": (
        "%f = pd_op.unsqueeze(%p) {axis = [2]}\n%y = pd_op.add(%f, %b)",
        lambda p, b, r: p[:, :, None] + b,
        1,
    ),
}


def linear_inputs(rows):
    random = np.random.default_rng(rows)
    shapes = [(rows, DEPTH), (DEPTH, COLUMNS), (COLUMNS,), (rows, COLUMNS)]
    x, w, b, r = (random.normal(size=shape).astype("float32") for shape in shapes)
    x[2:, 0] = np.nan
    return [x, w / np.float32(math.sqrt(DEPTH)), b, r]


@pytest.mark.parametrize("name", EPILOGUES)
def test_epilogue(tmp_path, name):
    ops, reference, kernels = EPILOGUES[name]
    text = text_program("%p = pd_op.matmul(%x, %w)", ops, inputs=INPUTS, outputs="%y")
    library, steps = compile_with_libraries(tmp_path, text)
    assert steps == ["cublaslt_linear"] + ["elementwise"] * kernels
    runs = [linear_inputs(3), linear_inputs(0)]
    for outputs, (x, w, b, r) in zip(run_guarded(library, runs), runs, strict=True):
        assert_agree(outputs, [reference(x.astype("d") @ w, b, r).astype("float32")], 1e-5)


def test_a_batch_and_a_depth_that_may_be_empty(tmp_path):
    text = text_program(
        "%p = pd_op.matmul(%x, %w)",
        "%y = pd_op.add(%p, %b)",
        inputs="%x: float32[2, 3, K], %w: float32[2, K, 5], %b: float32[5]",
        outputs="%y",
    )
    random = np.random.default_rng(0)
    for flags, depths, kernels in [([], (7, 0), 1), (["--assume", "K >= 1"], (7,), 0)]:
        library, steps = compile_with_libraries(tmp_path, text, *flags)
        assert steps == ["cublaslt_linear"] + ["elementwise"] * kernels
        runs = [
            [random.normal(size=shape).astype("float32") for shape in [(2, 3, k), (2, k, 5), (5,)]]
            for k in depths
        ]
        for outputs, (x, w, b) in zip(run_guarded(library, runs), runs, strict=True):
            assert_agree(outputs, [x @ w + b])


def test_the_plain_call_of_earlier_objects_and_programs(tmp_path):
    attributes = "dtype = float32, shape = [2, 3, 5], sizes = [9, 2, 3, 5, 4], tasks = 1"
    text = text_program(
        f'%y = prim.call(%x, %w) {{function = "pirc_cublaslt_matmul", {attributes}}}',
        inputs="%x: float32[2, 3, 4], %w: float32[2, 4, 5]",
        outputs="%y",
    )
    library, steps = compile_with_libraries(tmp_path, text)
    assert steps == ["cublaslt_matmul"]
    x, w = (
        np.arange(24, dtype="float32").reshape(2, 3, 4),
        np.arange(40, dtype="float32").reshape(2, 4, 5),
    )
    assert_agree(run_guarded(library, [[x, w]])[0], [x @ w])


@pytest.fixture(scope="module")
def encoder_layer(paddles, tmp_path_factory):
    program = paddles["json"].call(save_layer, 384, tmp_path_factory.mktemp("layer"))
    x = np.random.default_rng(0).normal(size=(1, 2, 384)).astype("float32")
    ((expected,),) = paddles["json"].call(reference_outputs, program, [[x]])
    return program, x, expected


@pytest.mark.parametrize(
    ("precision", "casts"),
    [
        ("fp16", 1),
        *(pytest.param(*each, marks=pytest.mark.long) for each in [("fp32", 0), ("bf16", 1)]),
    ],
)
def test_a_transformer_layer(encoder_layer, tmp_path, precision, casts):
    """Only its exact GELU, and the rounding of its input, take a pass of their own."""
    program, x, expected = encoder_layer
    library, steps = compile_with_libraries(tmp_path, program, "--precision", precision)
    assert steps.count("elementwise") + steps.count("copy") == 1 + casts, steps
    ((actual,),) = run_guarded(library, [[x]])
    assert relative_error(actual, expected) < max(4 * tool.ROUNDOFFS[precision], 1e-5)


def dense(name, values):
    shape = ", ".join(map(str, values.shape))
    value = f"dense<float32[{shape}]>{values.ravel().tolist()}"
    return f"%{name} = prim.constant() {{value = {value}, learned = true}}"


def test_sums_stay_float32_under_a_16_bit_result(tmp_path):
    """The first half of the sum is no bfloat16, and the second half cancels most of it."""
    w = np.ones((256, 256))
    w[0], w[128:] = 1.25, -1
    text = text_program(
        dense("w", w),
        dense("b", np.full(256, 0.5)),
        dense("same", np.eye(256)),
        "%p = pd_op.matmul(%x, %w)",
        "%s = pd_op.add(%p, %b)",
        "%y = pd_op.matmul(%s, %same)",
        inputs="%x: float32[N, 256]",
        outputs="%y",
    )
    flags = ["--precision", "bf16", "--disable-pass", "compose-layers"]
    library, steps = compile_with_libraries(tmp_path, text, *flags)
    assert steps == ["elementwise", "cublaslt_linear", "cublaslt_linear"]
    ((y,),) = run_guarded(library, [[np.ones((1, 256), "float32")]])
    assert (y == 0.75).all()


def deprecated_among(names, header, folder):
    """Those that the header marks, by an attribute or in the comment above their declaration."""
    cache = (PIRC.parent / "CMakeCache.txt").read_text()
    folders = re.findall(r"PIRC_(?:CUDNN|NCCL)_INCLUDE_DIR:PATH=(.*)", cache)
    command = [
        "cc",
        "-DCUDNN_WARN_DEPRECATED",
        *(f"-I{each}" for each in [*folders, TOOLKIT / "include"]),
    ]
    uses = "".join(f"(void)&{name};\n" for name in names)
    source = text_file(folder / "uses.c", f"#include <{header}>\nvoid use(void) {{\n{uses}}}\n")
    compiled = attempt(*command, "-fsyntax-only", source)
    assert compiled.returncode == 0, compiled.stderr
    marked = set(re.findall(r"uses\.c:.*?\W(\w+)\W is deprecated", compiled.stderr))
    text = attempt(*command, "-E", "-C", "-P", source).stdout
    for comment, name in re.findall(r"/\*((?:(?!\*/).)*)\*/[\w\s*]*?(\w+)\(", text, re.DOTALL):
        if re.search(r"[\\@(]deprecated", comment, re.IGNORECASE):
            marked.add(name)
    return {name for name in names if marked & {name, f"{name}_v2"}}


@pytest.mark.parametrize(
    ("prefix", "header", "known"),
    [
        ("cu[A-Z]", "cuda.h", {"cuCtxAttach"}),
        ("cublasLt", "cublasLt.h", set()),
        ("cudnn", "cudnn.h", {"cudnnConvolutionForward"}),
        ("nccl", "nccl.h", {"ncclBcast"}),
    ],
)
def test_the_runtime_loads_no_deprecated_function(tmp_path, prefix, header, known):
    """`known` are deprecated, and show that the test would notice."""
    lists = ("cuda/interfaces.h", "rings/nccl_interface.h")
    declared = "".join((ROOT / "src/runtime" / each).read_text() for each in lists)
    loaded = set(re.findall(rf"X\([\w *]+, ({prefix}\w+)", declared))
    assert len(loaded) > 5
    assert deprecated_among(sorted(loaded | known), header, tmp_path) == known
