"""What `pirc quantize` writes stays close to Paddle's float32, on inputs that it has not seen."""

import json
import re

import numpy as np
import pytest

from harness import tool
from harness.compare import relative_error
from harness.guarded_run import run_guarded
from harness.quantizable import MODELS, save_quantizable
from harness.saved_program import reference_outputs

FEW_CHANNELS = "too few input channels to gain"


def inputs_of(shape, seed):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


class Quantized:
    def __init__(self, name, folder, paddle, *flags, sample=inputs_of):
        model = MODELS[name]
        program = paddle.call(save_quantizable, name, folder)
        samples = folder / "samples"
        samples.mkdir()
        for i in range(8):
            np.savez(samples / f"{i}.npz", x=sample(model.sample_shape, i))
        self.file = folder / "quantized.pir"
        self.report = json.loads(
            tool.pirc("quantize", program, "--samples", samples, "-o", self.file, "--json", *flags)
        )
        self.reasons = [layer["reason"] for layer in self.report["float_layers"]]
        # Sample 3 and sample 7 are set aside.
        runs = [
            [inputs_of(model.other_shape, 100)],
            *([sample(model.sample_shape, i)] for i in (3, 7)),
        ]
        self.expected, *self.expected_aside = paddle.call(reference_outputs, program, runs)
        self.outputs, *self.outputs_aside = run_guarded(
            tool.compile_library(self.file, folder), runs
        )

    def error(self):
        assert [x.shape for x in self.outputs] == [x.shape for x in self.expected]
        return max(map(relative_error, self.outputs, self.expected))

    def constants(self, dtype):
        found = re.findall(rf'dense<{dtype}\[([\d, ]+)\]>"(\w+)"', self.file.read_text())
        return [
            np.frombuffer(bytes.fromhex(data), dtype).reshape(json.loads(f"[{shape}]"))
            for shape, data in found
        ]


@pytest.fixture
def quantized(tmp_path, paddles):
    return lambda name, *flags, **options: Quantized(
        name, tmp_path, paddles["json"], *flags, **options
    )


def test_channels_of_very_different_sizes_all_go_through_in_int8(quantized):
    model = quantized("mobile")
    assert model.report["int8_layers"] == 4
    assert model.reasons == [FEW_CHANNELS, "too small to gain", FEW_CHANNELS]
    assert 1e-3 < model.error() < 0.04

    aside = [
        np.stack([run[0] for run in runs]) for runs in (model.outputs_aside, model.expected_aside)
    ]
    assert model.report["error"] == pytest.approx(relative_error(*aside), rel=0.01)

    dense = [weights.astype(int) for weights in model.constants("int8") if weights.shape[1] > 1]
    assert len(dense) == 3
    for weights in dense:
        assert np.abs(weights).max() <= 127
        assert 120 < np.abs(weights[:, 0::2] + weights[:, 1::2]).max() <= 128


def test_pools_resizes_slices_and_concats_move_levels(quantized):
    model = quantized("pyramid")
    assert model.report["int8_layers"] == 3
    assert 1e-3 < model.error() < 0.03
    text = model.file.read_text()
    for op in ("window_reduce", "gather", "slice", "concat"):
        assert set(re.findall(rf"prim\.{op}\(.* : (\w+)\[N", text)) == {"uint8"}
    assert any("the logits of" in each["tensor"] for each in model.report["errors"])


def test_a_transformers_residuals_and_attention_stay_in_float(quantized):
    model = quantized("transformer")
    assert model.report["int8_layers"] == 6
    assert model.reasons == ["the right factor is no float32 constant"] * 2
    assert 1e-3 < model.error() < 0.02
    # The query, the key and the value share theirs.
    assert model.file.read_text().count("prim.quantize") == 4


def test_layers_in_branches_and_loops_are_quantised_if_a_sample_runs_them(quantized):
    model = quantized("control_flow")
    assert (model.report["int8_layers"], model.reasons) == (3, ["not run by any sample"])
    assert 1e-3 < model.error() < 0.04


def test_the_harmful_layer_alone_stays_in_float(quantized):
    model = quantized("fragile")
    (reason,) = model.reasons
    assert float(re.fullmatch(r"an error of (\S+) by itself", reason)[1]) > 0.5
    assert model.report["int8_layers"] == 3
    assert model.report["error"] < 0.05 and model.error() < 0.05


def test_a_tight_limit_is_met_inside_control_flow(quantized):
    model = quantized("control_flow", "--max-error", "0.012")
    assert 0 < model.report["int8_layers"] < 3
    assert model.report["error"] < 0.012 and model.error() < 0.012


def test_a_channel_that_is_dead_in_the_samples_is_not_lost(quantized):
    def without_a_channel(shape, seed):
        return inputs_of(shape, seed) * (np.arange(shape[-1]) != 5).astype(np.float32)

    # Without that channel, the error is above 0.1.
    assert quantized("transformer", sample=without_a_channel).error() < 0.04


def test_selected_boxes_are_judged_by_the_scores_before_them(quantized):
    model = quantized("detector")
    assert model.report["int8_layers"] == 3
    assert sum(", before " in each["tensor"] for each in model.report["errors"]) >= 2
    (boxes, _, classes), (expected_boxes, _, expected_classes) = model.outputs, model.expected
    assert len(expected_boxes) > 50
    assert len(boxes) == pytest.approx(len(expected_boxes), rel=0.1)
    assert np.mean(classes != expected_classes) < 0.05
