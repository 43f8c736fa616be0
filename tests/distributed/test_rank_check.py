"""`pirc shapes` on all ranks' programs, and the table of rings."""

import json

import pytest

from harness import tool
from harness.environment import PIRC
from harness.ir_text import text_program
from harness.rank_programs import ring_table
from harness.toolchain import attempt, compile_model, refusal
from jobs import write_ranks

pytestmark = pytest.mark.xdist_group("distributed")


def test_programs_that_fit(every_collective, blocks):
    for programs in every_collective.values():
        folder = programs[0].parents[1]
        # The first two rows go to a receive of fixed size.
        assert "a send of float32[min(N, 2), 6]" in attempt(PIRC, "shapes", folder).stdout
        assert "The 3 ranks agree" in tool.pirc("shapes", folder, "--assume", "N >= 2")
    report = tool.shapes(blocks["legacy"] / "4")
    assert [each["what"] for each in report["transfers"]] == [
        *["an all-reduce (sum) of float32[N, L, 64]"] * 3,
        "an all-gather of float32[1, N, L, 24]",
    ]
    assert report["problem"] is None and len(report["transfers"][0]["ops"]) == 4


def on(ring, name="y", operand="x"):
    return f"%{name} = pd_op.all_reduce(%{operand}) {{ring_id = {ring}}}"


SUM = "line 2 (all_reduce): an all-reduce (sum) of float32[N, 4] on ring"
HANGS = {
    "sizes": (
        [on(0)],
        ["%t = pd_op.tile(%x) {repeat_times = [2, 1]}", on(0, operand="t")],
        f"These would hang, since their sizes differ:\n  rank 0, {SUM} 0\n"
        "  rank 1, line 3 (all_reduce): an all-reduce (sum) of float32[2 * N, 4] on ring 0\n",
    ),
    "types": (
        [on(0)],
        ["%t = pd_op.cast(%x) {dtype = float16}", on(0, operand="t")],
        "their element types differ",
    ),
    "reductions": ([on(0)], ["%y = pd_op.c_allreduce_max(%x)"], "they are different collectives"),
    "roots": (
        ["%y = pd_op.broadcast(%x) {root = 0}"],
        ["%y = pd_op.broadcast(%x) {root = 1}"],
        "a broadcast with root 1 of",
    ),
    "order": (
        [on(0), on(1, "z")],
        [on(1), on(0, "z")],
        f"each waits for the next one's rank:\n  rank 0, {SUM} 0\n  rank 1, {SUM} 1\n",
    ),
    "one too many": (
        [on(0)],
        [on(0), on(0, "z")],
        "since rank 0 ends without an op to match it:\n  rank 1, line 3 (all_reduce)",
    ),
    "two sends": (
        ["pd_op.send_v2(%x) {peer = 1}", "%y = pd_op.recv_v2() {peer = 1, out_shape = [4]}"],
        ["pd_op.send_v2(%x) {peer = 0}", "%y = pd_op.recv_v2() {peer = 0, out_shape = [4]}"],
        "rank 0, line 2 (send_v2): a send of float32[N, 4] on ring 0\n  rank 1, line 2 (send_v2)",
    ),
    "a fixed receive": (
        ["pd_op.send_v2(%x) {peer = 1}"],
        ["%y = pd_op.recv_v2() {out_shape = [8, 4]}"],
        "their sizes differ",
    ),
    "a branch": (
        [on(0)],
        ["%c = pd_op.any(%x)", "%y = pd_op.c_allreduce_sum(%x, %c)"],
        "one may run more often than the other",
    ),
    "nranks": (*[["%y = pd_op.all_gather(%x) {nranks = 4}"]] * 2, "but the ring has 2 members"),
}


@pytest.mark.parametrize("name", HANGS)
def test_the_pair_that_would_hang_is_named(name, tmp_path):
    first, second, said = HANGS[name]
    write_ranks(tmp_path, text_program(*first), text_program(*second))
    result = attempt(PIRC, "shapes", tmp_path)
    assert (result.returncode, result.stderr) == (1, "")
    assert said in result.stdout.replace("pd_op.", "")
    problem = json.loads(attempt(PIRC, "shapes", tmp_path, "--format", "json").stdout)["problem"]
    assert result.stdout.endswith(problem + "\n")


def test_a_missing_rank_or_member(tmp_path):
    write_ranks(tmp_path, *[text_program(on(0))] * 3)
    (tmp_path / "rank_mapping.csv").write_text(ring_table({0: [2, 0]}))
    assert "not a member of that ring:\n  rank 1" in attempt(PIRC, "shapes", tmp_path).stdout
    assert "name one program" in refusal(PIRC, "shapes", tmp_path, "--format", "dot", status=2)
    (tmp_path / "model_dist1.pir").unlink()
    assert "a program for rank 2, but none for rank 1" in refusal(PIRC, "shapes", tmp_path)


def test_a_lone_file_named_like_a_rank_does_not_hide_another_program(tmp_path):
    write_ranks(tmp_path, text_program(on(0)))
    (tmp_path / "inference.pir").write_text(text_program(on(0)))
    assert "name one of inference.pir, model_dist0.pir" in refusal(PIRC, "shapes", tmp_path)


TABLE = ring_table({5: [1, 0]})


def test_a_table_as_editors_save_it(tmp_path):
    model = write_ranks(tmp_path, text_program(on(5))) / "model_dist0.pir"

    def compiled(table):
        (tmp_path / "rank_mapping.csv").write_bytes(table.encode())
        flags = ["--cpu", "native", "--depfile", tmp_path / "a.d"]
        return compile_model(model, tmp_path / "a.o", *flags).read_bytes()

    clean = compiled(TABLE)
    assert "rank_mapping.csv" in (tmp_path / "a.d").read_text()
    assert compiled(ring_table({5: [0, 1]})) != clean
    assert compiled("\ufeff" + TABLE.replace("\n", "\r\n").replace(",", " , ")) == clean
    assert compiled(TABLE.replace(",", ";")) == compiled(TABLE.replace(",", "\t")) == clean
    assert compiled('"[ring_id -> ranks]",,\na note\n\n"5","1","0"') == clean


@pytest.mark.parametrize(
    ("table", "said"),
    [
        (b"", "there is no row like 0,0,1 under a heading"),
        (b"5,0,1\n", "line 1: a row comes before the heading"),
        (TABLE.replace("5,1,0", "5,1,x").encode(), 'line 2: "x" is not a number'),
        (TABLE.replace("5,1,0", "5,1,1").encode(), "line 2: a number is there twice"),
        (TABLE.replace("5,1,0", "5,1").encode(), "rank 0 names ring 5, but no row of ring 5 holds"),
        (TABLE.encode("utf-16"), "this is UTF-16"),
        (ring_table({0: [0, 1]}).encode(), "it uses ring 5, which"),
    ],
)
def test_a_bad_table(tmp_path, table, said):
    model = write_ranks(tmp_path, text_program(on(5)))
    (tmp_path / "rings.csv").write_bytes(table)
    flags = ["-o", tmp_path / "a.o", "--rings", tmp_path / "rings.csv"]
    assert said in refusal(PIRC, "compile", model, *flags)
