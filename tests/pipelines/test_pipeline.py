"""Stages in processes of their own give what Paddle gives for the whole model."""

import re

import numpy as np
import pytest

from harness.digits import DIGITS, digit_images, example_images
from harness.environment import PIRC
from harness.saved_program import reference_outputs
from harness.toolchain import compile_model, link, run, text_file
from stages import RELAY, SAMPLE, Listener


def unsplit(paddles, images):
    whole = DIGITS / "legacy/inference.pdmodel"
    return paddles["legacy"].call(reference_outputs, whole, [[images]])[0][0]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-6, strict=True)


@pytest.mark.parametrize(
    "confirm, how", [("received", ""), ("finished", ""), ("finished", "async")]
)
def test_a_thousand_messages_arrive_once_each(paddles, serve, sender, confirm, how):
    stage = serve("--confirm", confirm)
    first = sender(stage.endpoint)
    ends = np.cumsum(np.random.default_rng(0).integers(1, 5, 1000))
    batches = list(zip([0, *ends], ends, strict=False))
    for start, end in batches:
        assert first.send(start, end - start, how) == "ok"
    assert first.wait() == "ok"
    results = stage.finish()

    assert list(results) == list(range(1000)) and stage.errors() == ""
    assert {path.name for path in stage.out.iterdir()} == set(map(str, range(1000)))
    expected = unsplit(paddles, digit_images(ends[-1]))
    for (start, end), (probabilities,) in zip(batches, results.values(), strict=True):
        assert_close(probabilities, expected[start:end])


def test_the_commands_compile_the_stages_themselves(paddles, serve, tmp_path):
    stage = serve("--count", 1, model=SAMPLE / "second", listen="0")
    assert stage.endpoint.startswith("127.0.0.1:")
    np.save(tmp_path / "x.npy", digit_images(3))
    flags = ["--input", f"image={tmp_path}/x.npy", "--output-dir", tmp_path]
    run(PIRC, "run", SAMPLE / "first", *flags, "--next", stage.endpoint)
    stage.wait()
    assert_close(np.load(stage.out / "0/0.npy"), unsplit(paddles, digit_images(3)))


def test_a_stage_passes_on_and_a_late_confirmation_covers_the_chain(
    paddles, serve, sender, tmp_path, reserved
):
    last = serve(message="last", listen=reserved)
    relay = text_file(tmp_path / "relay.pir", RELAY)
    first = sender(serve("--next", reserved, model=relay).endpoint)
    assert first.send(0, 2) == "ok"
    assert_close(last.results()[0][0], unsplit(paddles, digit_images(2)))

    last.close()
    serve(message="other", listen=reserved)
    assert re.search(f"failed to run the message: .* {reserved} was restarted", first.send())


def test_messages_take_turns_among_the_endpoints(paddles, serve, sender, tmp_path):
    replicas = [serve(out=tmp_path / "shared") for _ in range(2)]
    first = sender(" , ".join(stage.endpoint for stage in replicas))
    assert [first.send(i) for i in range(6)] == ["ok"] * 6
    even, odd = (stage.finish() for stage in replicas)
    assert (list(even), list(odd)) == ([0, 2, 4], [1, 3, 5])
    joined = np.concatenate([(even | odd)[i][0] for i in range(6)])
    assert_close(joined, unsplit(paddles, digit_images(6)))


def test_the_sample_programs_classify_as_the_whole_model_does(paddles, tmp_path, closing):
    for name in ("first", "second"):
        model = compile_model(SAMPLE / name, tmp_path / f"{name}.o", "--cpu", "native")
        link(tmp_path / name, SAMPLE / f"{name}.c", model)
    second = closing(Listener(tmp_path, tmp_path / "second", "127.0.0.1:0"))
    run(tmp_path / "first", second.endpoint)
    second.wait()

    expected = unsplit(paddles, example_images())
    printed = np.array(re.findall(r"of (\d): predicted (\d) .* (\S+)\n", second.log()), float)
    np.testing.assert_allclose(
        printed, np.column_stack([range(10), expected.argmax(1), expected.max(1)]), atol=1e-4
    )
