"""Programs that are built in Python, against NumPy."""

import inspect
import keyword
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pirc
from building import assert_all_close, compiled, normal, program_of
from harness import tool
from harness.environment import PIRC
from harness.toolchain import contents_of, run
from pirc import ops


@pytest.fixture
def program():
    with pirc.Program() as made:
        yield made


def test_every_listed_op_has_a_function():
    listed = {op["name"]: op["signature"] for op in tool.supported_ops()}
    del listed["if"], listed["while"]
    assert len(dir(ops)) == len(listed)
    for name, signature in listed.items():
        function = getattr(ops, name + "_" * keyword.iskeyword(name))
        assert function.__doc__ == signature
        for parameter in inspect.signature(function).parameters:
            assert f" {parameter.removesuffix('_')}" in signature
    with pytest.raises(AttributeError, match="no op 'softmx'; did you mean 'softmax'"):
        _ = ops.softmx


def test_shapes_and_rules_are_known_at_once(program):
    x = pirc.data("x", ["N", 3, "H", "W"])
    y = ops.conv2d(x, pirc.constant(normal(8, 3, 3, 3)), strides=[2, 2], paddings=[1, 1])
    assert (y.dtype, y.shape) == ("float32", ("N", 8, "(H + 1) // 2", "(W + 1) // 2"))
    pirc.assume("H % 2 == 0")
    assert y.shape[2] == "H // 2" and y.shape[2] == x.shape[2] // 2
    assert (x.shape[0] + 1) * 2 - 2 * x.shape[0] == 2
    free = pirc.data("free", [None, "K"])
    assert (free @ pirc.constant(normal(5, 2))).shape == (free.shape[0], 2)
    assert free.shape[1] == 5
    assert {"H % 2 == 0", "K == 5"} <= {rule.expr for rule in program.constraints}
    assert [info.name for info in program.inputs] == ["x", "free"]


def test_a_list_becomes_combine_and_the_file_compiles(tmp_path):
    program = program_of(lambda *xs: ops.add_n(list(xs)), a=["N", 4], b=["N", 4], c=["N", 4])
    assert "builtin.combine(%a, %b, %c)" in str(program)
    program.save(tmp_path / "sum 合计.pir")
    assert tool.pirc("translate", tmp_path / "sum 合计.pir") == str(program)
    arrays = {name: normal(3, 4, seed=i) for i, name in enumerate("abc")}
    for name, array in arrays.items():
        np.save(tmp_path / name, array)
    flags = [f"--input={name}={tmp_path / name}.npy" for name in arrays]
    run(PIRC, "run", tmp_path / "sum 合计.pir", *flags, "--output-dir", tmp_path)
    assert_all_close([np.load(tmp_path / "0.npy")], [sum(arrays.values())])


def test_strangers_are_type_errors(program):
    with pirc.Program():
        foreign = pirc.data("foreign", [4])
    x = pirc.data("x", [4])
    before = str(program)
    for call, message in [
        (lambda: ops.add_n([x, None]), r"add_n: inputs\[1\] must be a Tensor, not None"),
        (lambda: ops.add_n([x, x, "x"]), r"inputs\[2\] must be a Tensor, not str"),
        (lambda: ops.add_n([x, [x]]), r"inputs\[1\] must be a Tensor, not list"),
        (lambda: ops.add_n([normal(4), x]), "not ndarray; see pirc.constant"),
        (lambda: ops.add_n([x, foreign]), r"inputs\[1\] is a Tensor of another program"),
        (lambda: ops.add_n(x), "inputs must be a list of Tensors, not Tensor"),
        (lambda: ops.relu([x]), "relu: x must be a Tensor, not list"),
        (lambda: ops.relu(None), "x must be a Tensor, not None"),
        (lambda: ops.relu(), "missing a required argument: 'x'"),
        (lambda: ops.softmax(x, dim=0), "unexpected keyword argument 'dim'"),
        (lambda: ops.softmax(x, 0.5), "axis must be an int, not float"),
        (lambda: ops.reshape(x, [2, None]), r"shape\[1\] must be an int or a size, not None"),
        (lambda: ops.sum(x, keepdim="no"), "keepdim must be a bool, not str"),
        (lambda: ops.cast(x, None), "None is not an element type"),
        (lambda: x + foreign, "another program"),
        (lambda: x + "1", "unsupported operand"),
        (lambda: x[x], "an index must be one integer"),
        (lambda: bool(x), "use pirc.cond"),
        (lambda: np.asarray(x), "NumPy cannot take it"),
        (lambda: pirc.constant(None), "real numbers"),
        (lambda: pirc.constant(None, "float32"), "real numbers"),
        (lambda: pirc.data("y", "NC"), "a shape is a sequence of sizes"),
        (lambda: pirc.output("y", 1.0), "must be a Tensor, not float"),
    ]:
        with pytest.raises(TypeError, match=message):
            call()
    assert str(program) == before


def test_numbers_never_lose_their_value_in_silence(program):
    counts = pirc.data("counts", [4], np.int8)
    with pytest.raises(TypeError, match="0.5 does not fit a tensor of int8"):
        counts * 0.5
    with pytest.raises(TypeError, match="use // or astype"):
        counts / 2
    with pytest.raises(OverflowError):
        counts + 300
    with pytest.raises(pirc.InputError, match="does not fit in 64 bits"):
        ops.softmax(counts, 2**64)


def test_a_refused_op_names_its_line_and_changes_nothing(program):
    x, y = pirc.data("x", ["N", 4]), pirc.data("y", [3, 5])
    before = str(program)
    line = inspect.currentframe().f_lineno + 2
    with pytest.raises(pirc.InputError, match=rf"^op 0 at test_builder.py:{line} \(matmul\): "):
        x @ y
    # The first axis would give N == 3 before the second one clashes.
    with pytest.raises(pirc.InputError, match="differ"):
        ops.add_n([x, y])
    with pytest.raises(pirc.InputError, match="is not supported"):
        ops.frobenius_norm(x, out_dtype="float64")
    for call, message in [
        (lambda: pirc.data("x", [1]), "an input called .x. already"),
        (lambda: pirc.data("z", ["M", "2 * N"]), "neither a free name nor"),
        (lambda: pirc.data("z", [-2]), "neither a free name nor"),
        (lambda: pirc.data("z", [1] * 13), "rank 13, but the limit is 12"),
        (lambda: pirc.data("z", [1], "uint32"), "computes nothing in the type uint32"),
        (lambda: x.reshape(["M", -1]), "no size called M"),
        (lambda: pirc.assume("N < 0"), "cannot hold"),
        (lambda: pirc.compile(program), "name some with pirc.output"),
    ]:
        with pytest.raises(pirc.InputError, match=message):
            call()
    assert str(program) == before


def test_ops_need_a_program():
    with pirc.Program() as program:
        x = pirc.data("x", [2])
    with pytest.raises(pirc.UsageError, match="with pirc.Program"):
        x + 1
    with program:
        pirc.output("y", x + 1)
    assert program.outputs == (("y", "float32", (2,)),)


def operators(x, y, n):
    """Means the same for NumPy's arrays."""
    weights = normal(4, 3, seed=5)
    return [
        *(x + y, 2 - x, x * np.float32(1.5), 1 / y, x / y, -x, abs(x), x**2, 2**x, abs(x) ** y),
        *(x // 0.25, x % 0.75, n // 3, n % -3, 7 - n, -n, n**2, n & 6, 9 | n, n ^ n[::-1], ~n),
        *(x < y, x <= 0, x > 0, x >= y, n == 2, n != 2, (x > 0) & ~(y > 0) | (x < -1)),
        *(x @ weights, weights.T @ x.T, weights[:, 0] * x, n.astype("float32") * 0.1),
        *(x.sum(), x.sum(1), x.mean((0, 1)), x.max(-1), x.min(0), y.prod(), (x > 1).any(0)),
        *(x.sum() / x.shape[0], x.reshape([2, x.shape[0] * 2]), x.transpose([1, 0]), *y),
    ]


def indexing(x, i):
    rows = x.shape[0]
    return [
        *(x[0], x[-1], x[:, 1], x[1:], x[:-1, ::2], x[..., -2:], x[::-1], x[3:0:-2, 1, None]),
        *(x[None, ..., None], x[2, 1, 3], x[:100], x[-100:2], x[:, 5:1], x[..., :-9:-1]),
        *(x[rows // 2 :], x[rows - 2], x[i], x[:, i:], x[i : i + 2, 0]),
    ]


def test_operators_match_numpy():
    model = compiled(operators, x=["N", 4], y=[4], n=([6], "int32"))
    for rows in (1, 5):
        arrays = normal(rows, 4), normal(4, seed=1), np.arange(-2, 4, dtype=np.int32)
        assert_all_close(model(*arrays), operators(*arrays))


def test_indexing_matches_numpy():
    model = compiled(indexing, x=["N", 3, "M"], i=([], "int64"))
    for x, i in [(normal(4, 3, 5), 1), (normal(7, 3, 4), -2)]:
        assert_all_close(model(x, i), indexing(x, i))


def test_lists_sizes_and_several_results():
    def build(x, limit):
        left, right = ops.split_with_num(x, 2, axis=1)
        top = ops.topk(x, 2)
        normed = ops.layer_norm(x)
        positive = ops.masked_select(x, x > 0)
        ops.assert_(limit > 0)
        return [
            ops.concat([right, left], axis=-1),
            top.out,
            top.indices,
            normed.out,
            ops.sum(x),
            ops.full([positive.shape[0], 2], x.shape[0], "int32"),
            ops.reshape(x, [ops.shape64(x)[0], "2", -1]),
            ops.clip(x, 0, limit),
            ops.mish(x, lambda_=20),
            pirc.constant([1.5, 2], "bfloat16").astype(np.float32),
            pirc.constant(normal(3, 2).T.astype(">f4")),
        ]

    model, x = compiled(build, x=["N", 4], limit=[]), normal(3, 4)
    centred = x - x.mean(1, keepdims=True)
    expected = [
        x[:, [2, 3, 0, 1]],
        -np.sort(-x)[:, :2],
        np.argsort(-x)[:, :2],
        centred / np.sqrt(centred.var(1, keepdims=True) + 1e-5),
        x.sum(),
        np.full([(x > 0).sum(), 2], 3, np.int32),
        x.reshape(3, 2, 2),
        x.clip(0, 0.5),
        x * np.tanh(np.log1p(np.exp(x))),
        np.float32([1.5, 2]),
        normal(3, 2).T,
    ]
    assert_all_close(model(x, 0.5), expected)
    with pytest.raises(pirc.InputError, match=r"test_builder.py:\d+ \(assert\)"):
        model(x, -1)


def test_names_stay_text():
    names = ['a "b"\n%c', "0", "输入 x=[1]"]
    with pirc.Program('*/ "odd"') as program:
        for name in names:
            pirc.output(name + "'", pirc.data(name, [2]) + 1)
    model = pirc.compile(program)
    assert [info.name for info in model.inputs] == names
    assert [info.name for info in model.outputs] == [name + "'" for name in names]
    assert_all_close(model(**dict.fromkeys(names, normal(2))), [normal(2) + 1] * 3)


def test_threads_build_and_compile_programs_of_their_own():
    def chain(length):
        def build(x):
            for _ in range(length):
                x = x + 1
            return x

        return compiled(build, x=["N"])(np.zeros(3, np.float32))

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(chain, [50, 60, 70, 80]))
    assert [result.tolist() for result in results] == [[n] * 3 for n in (50, 60, 70, 80)]


def test_saving_and_exporting_keep_the_users_files(tmp_path):
    library, header = tmp_path / "ops.pir", tmp_path / "app.h"
    library.write_text("pir 1 op twice(%x) -> (%y) { %y = pd_op.add(%x, %x) }")
    header.write_text("int mine(void);")
    (tmp_path / "link.pir").symlink_to(library)
    before = contents_of(tmp_path)
    with pirc.Program(op_library=library) as program:
        pirc.output("y", pirc.custom_ops.twice(pirc.data("x", [2])))

    with pytest.raises(pirc.InputError, match="it is an op library of this program"):
        program.save(tmp_path / "link.pir")
    with pytest.raises(pirc.UsageError, match=r"ends in \.pir"):
        program.save(tmp_path / "net.json")
    with pytest.raises(pirc.InputError, match="pirc did not write the header"):
        pirc.export(program, tmp_path / "app.so")
    with pytest.raises(pirc.InputError, match="this command reads it"):
        pirc.export(program, tmp_path / "net.so", flags=["--depfile", str(library)])
    assert contents_of(tmp_path) == before
