"""The attention kernel of the CPU, and the decomposition that defines it, against float64."""

from dataclasses import dataclass, field

import numpy as np
import pytest

from harness import c_api, tool
from harness.attention import attention
from harness.case import seeded
from harness.guarded_memory import GuardedAllocator
from harness.guarded_run import Refusal, run_guarded
from harness.ir_text import text_program
from harness.toolchain import text_file

SCHEDULES = [name for name in tool.CONFIGURATIONS if name not in ("O0", "unplanned")]
DECOMPOSED = "decomposed"
UNFUSED = ("--disable-pass", "keep-composites", "--disable-pass", "recognize-attention")
SCALE = np.array(0.3, np.float32)


@dataclass(frozen=True)
class Form:
    """The shapes of the query, the key, the value and any masks, and the sizes of each run.

    A shape that starts with `?` is that of a condition.
    """

    shapes: str
    runs: list = field(default_factory=lambda: [{}])
    causal: bool = False
    flags: tuple = ()
    attributes: dict = field(default_factory=dict)

    def program(self):
        types = [
            f"{'bool' if shape[0] == '?' else 'float32'}[{shape.lstrip('?')}]"
            for shape in self.shapes.split()
        ]
        names = [f"%x{i}" for i in range(len(types))]
        operands = ", ".join([*names[:3], "%scale", *names[3:]])
        attributes = {"causal": self.causal, **self.attributes}.items()
        listed = ", ".join(f"{name} = {str(value).lower()}" for name, value in attributes)
        return text_program(
            f"%y = prim.attention({operands}) {{{listed}}}",
            inputs=", ".join(["%scale: float32[]", *map("{}: {}".format, names, types)]),
            outputs="%y",
        )

    def inputs(self, sizes):
        random = seeded(f"{self.shapes} {sizes}")
        arrays = []
        for shape in self.shapes.split():
            dimensions = [int(sizes.get(size, size)) for size in shape.lstrip("?").split(",")]
            array = random.standard_normal(dimensions, np.float32)
            arrays.append(array > 0 if shape[0] == "?" else array)
        return arrays

    def reference(self, inputs):
        return attention(*inputs[:3], SCALE, *inputs[3:], causal=self.causal, **self.attributes)


def sized(names, *runs):
    return [dict(zip(names, run, strict=True)) for run in runs]


def compiled(folder, configuration, text, flags=()):
    """Checks that the CPU's optimised configurations keep the op whole, and that no others do."""
    is_kept = configuration in SCHEDULES
    if configuration == DECOMPOSED:
        configuration, flags = "native", [*flags, *UNFUSED]
    if configuration not in tool.GPU_CONFIGURATIONS:
        flags = [*flags, "--dump-ir", folder / configuration]
    library = tool.compile_library(text_file(folder / "m.pir", text), folder, configuration, flags)
    last_dump = max((folder / configuration).glob("*.pir"))
    assert (" = prim.attention(" in last_dump.read_text()) == is_kept
    return library


def results_of(form, folder, configuration, runs):
    library = compiled(folder, configuration, form.program(), form.flags)
    return [y for (y,) in run_guarded(library, [[SCALE, *inputs] for inputs in runs])]


def assert_close(actual, expected, note=""):
    np.testing.assert_allclose(actual.astype(np.float64), expected, 1e-5, 1e-5, True, str(note))
    assert actual.shape == expected.shape


# Around the ends of a vector, a tile, a task's rows and a block of keys, and with empty axes.
LENGTHS = sized(
    "BMN",
    *[(1, m, 19) for m in (1, 2, 3, 4, 5, 8, 9, 13, 16, 17, 21, 53, 64, 65)],
    *[(2, 7, n) for n in (1, 6, 131, 132, 133)],
    *[(1, 193, 193), (1, 401, 270), (1, 130, 400), (1, 18, 1700)],
    *[(0, 3, 3), (2, 0, 3), (2, 3, 0)],
)
FORMS = {
    "plain": Form("B,2,M,16 B,2,N,16 B,2,N,24", LENGTHS),
    "causal_groups": Form("B,6,M,15 B,2,N,15 B,2,N,7", LENGTHS, causal=True),
    "padding_mask": Form("B,2,M,8 B,1,N,8 B,1,N,8 B,1,1,N", LENGTHS),
    "causal_bias": Form("B,4,M,3 B,2,N,3 B,2,N,1 4,M,N", LENGTHS, causal=True),
    "many_masks": Form(
        "B,4,M,6 B,2,N,6 B,2,N,5 4,M,N ?B,1,M,N M,1 ?N 4,1,N",
        sized("BMN", (2, 1, 401), (1, 3, 30), (2, 37, 141), (1, 9, 0)),
        attributes={"clips": True},
    ),
    # Around the ends of a piece of the keys, with rows that do not fill their last tile.
    "long_cache": Form(
        "B,14,M,20 B,2,N,20 B,2,N,36",
        sized("BMN", *[(1, 1, n) for n in (192, 193, 385, 7000)], (40, 1, 200), (1, 2, 200)),
        causal=True,
    ),
    "window": Form("3,2,49,32 3,2,49,32 3,2,49,32 1,2,49,49"),
    "fixed_sizes": Form("1,3,131,13 1,1,264,13 1,1,264,6 131,1", causal=True),
    "one_query": Form("2,2,1,64 1,2,300,64 1,2,300,64 300", causal=True),
    "deepest": Form("1,1,M,256 1,1,N,256 1,1,N,256", sized("MN", (131, 200), (1, 1540))),
    "no_depth": Form("1,1,5,0 1,1,20,0 1,1,20,3"),
    # The run decides the depths, the groups, and along which axes the mask and the keys spread.
    "all_dynamic": Form(
        "B,H,M,D C,G,N,D C,G,N,E W,X,Y,Z",
        sized(
            "BCHGMNDEWXYZ",
            (2, 2, 6, 3, 37, 140, 40, 33, 2, 6, 37, 140),
            (2, 1, 3, 1, 1, 150, 17, 40, 1, 3, 1, 150),
            (1, 1, 2, 2, 70, 9, 1, 13, 1, 1, 70, 1),
            (1, 1, 2, 2, 3, 5, 0, 2, 1, 1, 1, 1),
            (1, 1, 2, 2, 3, 5, 2, 0, 1, 1, 1, 1),
            (1, 1, 0, 0, 3, 5, 2, 2, 1, 1, 1, 1),
        ),
        causal=True,
        flags=("--assume", "D <= 40", "--assume", "E <= 40"),
    ),
}


def check_form(form, folder, configuration):
    runs = [form.inputs(sizes) for sizes in form.runs]
    results = results_of(form, folder, configuration, runs)
    for sizes, inputs, y in zip(form.runs, runs, results, strict=True):
        assert_close(y, form.reference(inputs), sizes)


@pytest.mark.parametrize("configuration", [*SCHEDULES, DECOMPOSED])
@pytest.mark.parametrize("name", FORMS)
def test_attention_matches_its_definition(tmp_path, name, configuration):
    check_form(FORMS[name], tmp_path, configuration)


@pytest.mark.parametrize("configuration", ["O0", pytest.param("cuda_O0", marks=pytest.mark.cuda)])
def test_it_is_decomposed_where_no_schedule_is_used(tmp_path, configuration):
    form = Form("B,4,M,3 B,2,N,3 B,2,N,5 4,M,N", sized("BMN", (2, 9, 20)), causal=True)
    check_form(form, tmp_path, configuration)


@pytest.mark.parametrize("configuration", ["native", DECOMPOSED])
@pytest.mark.parametrize(
    "attributes",
    [{"diagonal": -2}, {"diagonal": 3, "fill": -3.0}, {"fill": -3.0, "adds_fill": True}],
    ids="-".join,
)
def test_the_causal_mask_has_its_own_diagonal_and_fill(tmp_path, attributes, configuration):
    lengths = sized("MN", (20, 20), (3, 400), (150, 140))
    form = Form("1,2,M,4 1,2,N,4 1,2,N,4 N", lengths, causal=True, attributes=attributes)
    check_form(form, tmp_path, configuration)


def test_the_run_refuses_heads_that_do_not_divide(tmp_path):
    form = Form("1,H,2,4 1,G,20,4 1,G,20,4")
    library = compiled(tmp_path, "native", form.program())
    runs = [[SCALE, *form.inputs(sizes)] for sizes in sized("HG", (3, 2), (1, 2), (2, 0))]
    for result in run_guarded(library, runs):
        assert isinstance(result, Refusal)
        assert "prim.attention" in result.message


@pytest.mark.parametrize("configuration", ["native", DECOMPOSED])
def test_operands_and_results_in_any_layout(tmp_path, configuration):
    """One transposed input is query, key and value, and the result is a part of a concat."""
    text = text_program(
        "%t = prim.transpose(%x) {order = [0, 1, 3, 2]}",
        "%a = prim.attention(%t, %t, %t, %scale) {causal = true}",
        "%first = prim.slice(%t) {axis = 2, start = 0, size = 1, step = 1}",
        "%b = prim.attention(%first, %t, %t, %scale) {causal = false}",
        "%y = prim.concat(%a, %b) {axis = 2}",
        inputs="%scale: float32[], %x: float32[2, 3, 11, N]",
        outputs="%y",
    )
    x = seeded("layouts").standard_normal((2, 3, 11, 150), np.float32)
    ((y,),) = run_guarded(compiled(tmp_path, configuration, text), [[SCALE, x]])
    t = x.swapaxes(2, 3)
    parts = (
        attention(t, t, t, SCALE, causal=True),
        attention(t[:, :, :1], t, t, SCALE, causal=False),
    )
    assert_close(y, np.concatenate(parts, 2))


@pytest.mark.parametrize(
    ("is_flash", "configuration"), [(True, "native"), (False, "native"), (False, "O0")]
)
def test_float16_is_computed_in_float32(tmp_path, is_flash, configuration):
    """The products overflow float16."""
    ops = ["%y = pd_op.flash_attn(%x, %x, %x)"]
    if not is_flash:
        ops = [
            "%scale = prim.constant() {value = dense<float16[]>[0.5]}",
            "%y = prim.attention(%x, %x, %x, %scale) {causal = false}",
        ]
    text = text_program(*ops, inputs="%x: float16[1, 20, 20, 4]", outputs="%y")
    x = (seeded("float16").standard_normal((1, 20, 20, 4)) * 200).astype(np.float16)
    ((y,),) = run_guarded(compiled(tmp_path, configuration, text), [[x]])
    x, y = (x.swapaxes(1, 2), y.swapaxes(1, 2)) if is_flash else (x, y)
    np.testing.assert_allclose(y, attention(x, x, x, 0.5, causal=False), 1e-3, 1e-3)


def special_inputs(form, sizes):
    """Each head has one kind of trouble. The last query is the only one that sees the last key."""
    query, key, value, mask = inputs = form.inputs(sizes)
    mask[0, 0, -1] = -np.inf  # a query that sees nothing
    mask[0, 1, :, :140] = -np.inf  # nothing in the first block
    mask[0, 2, -1] = np.finfo(np.float32).min  # all scores round to the same
    mask[0, 3, -1, 5] = np.inf
    mask[0, 4, :, -1] = np.nan
    key[0, 5, -1, 0] = np.nan
    query[0, 6, -1, 1] = np.inf
    value[0, 7, -1, :3] = np.nan, np.inf, -np.inf
    value[0, 8, 0, 0], value[0, 8, [1, 150], 1] = np.inf, [np.inf, -np.inf]
    value[0, 9, 3, 2], mask[0, 9, :, 3] = np.inf, -np.inf
    value[0, 10] = 3e38  # their plain sum overflows
    mask[0, 11, :, 160] = 1e30
    return inputs


@pytest.mark.parametrize("configuration", [*SCHEDULES, DECOMPOSED])
@pytest.mark.parametrize("causal", [False, True])
def test_special_values(tmp_path, causal, configuration):
    form = Form("1,12,M,4 1,12,N,4 1,12,N,5 1,12,M,N", causal=causal)
    lengths = sized("MN", (1, 170), (300, 300), (330, 170), (7, 1600))
    runs = [special_inputs(form, sizes) for sizes in lengths]
    for inputs, y in zip(runs, results_of(form, tmp_path, configuration, runs), strict=True):
        expected = form.reference(inputs)
        assert np.isnan(expected).any() and np.isinf(expected).any()
        assert (y[0, 0, -1] == 0).all()
        assert_close(y, expected, y.shape)


@pytest.mark.parametrize("fill", [-np.inf, -300.0])
@pytest.mark.parametrize("adds", [False, True])
def test_hidden_keys_are_skipped_only_if_they_change_nothing(tmp_path, adds, fill):
    """With Paddle's softmax, which gives every key some weight."""
    attributes = {"clips": True, "adds_fill": adds} | ({"fill": fill} if fill > -np.inf else {})
    form = Form("1,15,M,4 1,15,N,4 1,15,N,5 1,15,M,N", causal=True, attributes=attributes)
    runs = [special_inputs(form, sizes) for sizes in sized("MN", (2, 400), (300, 300), (190, 170))]
    for query, key, _, mask in runs:
        query[0, 12], key[0, 12, -1] = 1, 400  # a hidden score that outweighs the fill
        mask[0, 13, :, -1] = 400  # and a mask that does
        mask[0, 14, :, :-1] = -400  # scores that are below the fill
    for inputs, y in zip(runs, results_of(form, tmp_path, "native", runs), strict=True):
        # The scores near 400 have fewer digits after the point.
        np.testing.assert_allclose(y, form.reference(inputs), 2e-4, 2e-4, True, str(y.shape))


@pytest.mark.parametrize("configuration", SCHEDULES)
@pytest.mark.parametrize("slope", [0, 5e-10, 3e-5])
def test_a_long_sequence_is_as_accurate_as_a_short_one(tmp_path, slope, configuration):
    """Equal terms round one way, and so do the equal steps of slowly rising scores."""
    keys = 1_000_003
    form = Form("1,1,M,1 1,1,N,1 1,1,N,2")
    position = np.arange(keys, dtype=np.float32).reshape(1, 1, keys, 1)
    value = np.concatenate([np.full_like(position, 0.1), 1 - position / keys], 3)
    runs = [[np.ones((1, 1, rows, 1), np.float32), position * slope, value] for rows in (1, 9)]
    expected = form.reference(runs[0])
    for y in results_of(form, tmp_path, configuration, runs):
        np.testing.assert_allclose(y, np.broadcast_to(expected, y.shape), 5e-6)


SPELLED = [
    "%queries = pd_op.transpose(%q) {perm = [0, 2, 1, 3]}",
    "%keys = pd_op.transpose(%x) {perm = [0, 2, 1, 3]}",
    "%products = pd_op.matmul(%queries, %keys) {transpose_y = true}",
    "%fill = pd_op.full_like(%products) {value = -10000.0}",
    "%mask = pd_op.triu(%fill) {diagonal = 1}",
    "%scores = pd_op.add(%products, %mask)",
    "%weights = pd_op.softmax(%scores)",
    "%heads = pd_op.matmul(%weights, %keys)",
    "%mixed = pd_op.transpose(%heads) {perm = [0, 2, 1, 3]}",
]


@pytest.mark.parametrize(
    "ops", [["%mixed = pd_op.flash_attn(%q, %x, %x) {causal = true}"], SPELLED], ids=len
)
def test_the_workspace_grows_linearly_with_the_length(tmp_path, ops):
    text = text_program(
        "%q = pd_op.tanh(%x)",
        *ops,
        "%y = pd_op.add(%mixed, %x)",
        inputs="%x: float32[1, N, 2, 8]",
        outputs="%y",
    )

    def memory(library, length):
        allocator = GuardedAllocator("end")
        with c_api.Context(library, 1, allocator.callbacks) as context:
            context.run_on([np.ones((1, length, 2, 8), np.float32)])
            return allocator.live_bytes()

    def growth(configuration):
        """In units of what the input grows by."""
        (tmp_path / configuration).mkdir()
        library = compiled(tmp_path / configuration, configuration, text)
        return (memory(library, 1024) - memory(library, 512)) / (512 * 2 * 8 * 4)

    # The query, the attention's result and the output.
    assert growth("native") <= 3
    assert growth(DECOMPOSED) > 100


def test_a_depth_that_only_a_branch_knows(tmp_path):
    """In the branch, `simplify` replaces the query by a value whose depth has no bound."""
    text = text_program(
        "%x = prim.transpose(%t) {order = [0, 2, 1, 3]}",
        "%y = pd_op.if(%flag) region block() {",
        "  %v = pd_op.matmul(%x, %w)",
        "  %mixed = pd_op.flash_attn(%x, %x, %v)",
        "  %sum = pd_op.sum(%mixed)",
        "  cf.yield(%sum)",
        "} region block() {",
        "  %other = pd_op.sum(%x)",
        "  cf.yield(%other)",
        "}",
        inputs="%t: float32[1, 2, 30, D], %w: float32[4, 4], %flag: bool[]",
        outputs="%y",
    )
    random = seeded("branch")
    t, w = (random.random(shape, np.float32) for shape in ((1, 2, 30, 4), (4, 4)))
    library = tool.compile_library(text_file(tmp_path / "m.pir", text), tmp_path)
    ((y,),) = run_guarded(library, [[t, w, np.array(True)]])
    assert_close(y, attention(t, t, t @ w, 0.5, causal=False).sum())
