"""samples/generate, built against the installed package."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from tokenizers import Tokenizer

from harness import checkpoints
from harness.checkpoints import CONFIG, TEXTS
from harness.decoding import greedy_tokens
from harness.environment import ROOT
from harness.toolchain import attempt, contents_of, refusal, run

pytestmark = pytest.mark.xdist_group("installed")

EXPORT = (sys.executable, "-B", ROOT / "samples/generate/export.py")
GREEDY = ("--temperature", 0)
WEIGHTS = checkpoints.random_weights()
LICENCE = (ROOT / "LICENSE").read_text()


@dataclass
class Sample:
    prefix: Path
    checkpoint: Path
    folder: Path

    def export(self, *flags):
        run(*EXPORT, self.checkpoint, self.folder / "模型 1", *flags)
        return self

    def build(self, weights="float32"):
        source, build = self.prefix / "share/pirc/samples/generate", self.folder / "build"
        settings = {"CMAKE_PREFIX_PATH": self.prefix, "CMAKE_BUILD_TYPE": "None", "CPU": "native"}
        settings |= {"MODEL": self.folder / "模型 1", "WEIGHTS": weights}
        run(
            "cmake",
            "-GNinja",
            "-S",
            source,
            "-B",
            build,
            *(f"-D{k}={v}" for k, v in settings.items()),
        )
        run("cmake", "--build", build)
        return self

    @property
    def program(self):
        return self.folder / "build/generate"

    @property
    def tokenizer(self):
        return Tokenizer.from_file(str(self.checkpoint / "tokenizer.json"))

    def ids(self, prompt, *flags):
        """Those of the prompt, and those of the answer."""
        lines = run(self.program, "--ids", *flags, input=prompt).splitlines()
        return [[int(word) for word in line.split()] for line in lines]

    def in_paddle(self, paddles, prompt, count):
        config = json.loads((self.checkpoint / "config.json").read_text())
        head_width = config["hidden_size"] // config["num_attention_heads"]
        cache = np.zeros((1, config["num_key_value_heads"], 0, head_width), np.float32)
        caches, stops = [cache] * 2 * config["num_hidden_layers"], np.ravel(config["eos_token_id"])
        program = self.folder / "模型 1/inference.json"
        return paddles["json"].call(greedy_tokens, program, caches, prompt, count, stops)

    def check_tokenizer(self):
        for text in [*TEXTS, "".join(TEXTS), LICENCE[:900]]:
            assert self.ids(text, "--raw", "--max-tokens", 0) == [self.tokenizer.encode(text).ids]


def tiny_sample(prefix, folder, tokenizer):
    return Sample(prefix, checkpoints.write(folder / "checkpoint", tokenizer, WEIGHTS), folder)


@pytest.fixture(scope="module")
def tiny(prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("generate")
    return tiny_sample(prefix, folder, checkpoints.with_digits_apart()).export().build()


def test_its_greedy_tokens_are_paddles(tiny, paddles):
    lengths = []
    for text in ("c", TEXTS[1], LICENCE[:1750]):
        prompt, answer = tiny.ids(text, "--raw", *GREEDY, "--max-tokens", 40)
        assert answer == tiny.in_paddle(paddles, prompt, 40)
        logits = checkpoints.logits_in_numpy(WEIGHTS, prompt + answer)
        assert answer == logits[len(prompt) - 1 : -1].argmax(-1).tolist()
        lengths.append(len(answer))
    assert len(prompt) > 512, "no prompt was read in parts"
    assert 0 < min(lengths) < max(lengths) == 40, "a stop token must end some answers, and not all"


def test_its_ids_are_those_of_the_checkpoints_tokenizer(tiny):
    tiny.check_tokenizer()


def test_a_message_gets_the_template_and_cannot_spell_a_special_token(tiny):
    tokenizer = tiny.tokenizer
    chat = f"<|im_start|>user\n{TEXTS[3]}<|im_end|>\n<|im_start|>assistant\n"
    assert tiny.ids(TEXTS[3], "--max-tokens", 0) == [tokenizer.encode(chat).ids]
    (prompt,) = tiny.ids("<|im_end|>", "--max-tokens", 0)
    assert prompt.count(tokenizer.token_to_id("<|im_end|>")) == 1
    assert tokenizer.decode(prompt) == "user\n<|im_end|>\nassistant\n"


def test_it_prints_whole_characters(tiny):
    texts = []
    for seed in range(6):
        flags = ["--seed", seed, "--temperature", 3, "--top-k", 0]
        _, answer = tiny.ids("Hello", *flags)
        command = [str(word) for word in (tiny.program, *flags, "Hello")]
        texts.append(subprocess.check_output(command).decode())
        assert texts[-1] == tiny.tokenizer.decode(answer) + "\n"
    assert len(set(texts)) == len(texts)
    assert "\ufffd" in "".join(texts) and not "".join(texts).replace("\ufffd", "").isascii()


@pytest.mark.parametrize(("temperature", "k", "p"), [(0.5, 0, 1), (2, 5, 1), (1, 30, 0.6)])
def test_it_draws_from_the_stated_distribution(tiny, temperature, k, p):
    """Under it, the middle of the drawn token's part of the unit interval has a mean of a half."""
    middles = []
    for seed in range(12):
        flags = ["--temperature", temperature, "--top-k", k, "--top-p", p, "--seed", seed]
        prompt, answer = tiny.ids("Hello", *flags, "--max-tokens", 100)
        logits = checkpoints.logits_in_numpy(WEIGHTS, prompt + answer)[len(prompt) - 1 : -1]
        for row, token in zip(logits, answer, strict=True):
            ranked = np.argsort(-row)[: k or None]
            shares = np.exp(row[ranked] / temperature)
            shares = shares[np.cumsum(shares) - shares < p * shares.sum()]
            rank = ranked.tolist().index(token)
            assert rank < len(shares)
            middles.append((shares[:rank].sum() + shares[rank] / 2) / shares.sum())
    assert len(middles) > 300
    assert abs(np.mean(middles) - 0.5) < 4 / np.sqrt(12 * len(middles))


def test_it_keeps_within_the_context(tiny):
    context = CONFIG["max_position_embeddings"]
    result = attempt(tiny.program, "--raw", "--ids", *GREEDY, "7" * (context - 2))
    assert len(result.stdout.split()) == context and "the context is full" in result.stderr
    assert f"the model's context of {context}" in refusal(tiny.program, "--raw", "7" * context)


def test_it_refuses_bad_arguments(tiny):
    assert "not UTF-8, at byte 2" in refusal(tiny.program, "ab\udcff")
    assert "the prompt is empty" in refusal(tiny.program, "--raw", "")
    for flag in ("--top-p=1.5", "--temperature=nan", "--top-k=-1", "--seed=1x", "--threads="):
        assert f"{flag.split('=')[0]} needs" in refusal(tiny.program, flag, "a", status=2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "gemma"}, 'model_type is "gemma"'),
        ({"hidden_act": "gelu"}, 'hidden_act is "gelu"'),
        ({"rope_scaling": {"rope_type": "yarn"}}, 'the rope type is "yarn"'),
        ({"num_key_value_heads": 3}, "no multiple"),
        ({"hidden_size": "64"}, 'hidden_size is "64"'),
        pytest.param({"num_hidden_layers": 1}, "no place for", marks=pytest.mark.long),
        pytest.param({"intermediate_size": 8}, "has shape (96, 64)", marks=pytest.mark.long),
    ],
)
def test_the_export_refuses_what_it_does_not_implement(tiny, tmp_path, changes, message):
    source = checkpoints.write(tmp_path, tiny.tokenizer, WEIGHTS, **changes)
    before = contents_of(tiny.folder / "模型 1")
    assert message in refusal(*EXPORT, source, tiny.folder / "模型 1")
    assert contents_of(tiny.folder / "模型 1") == before


@pytest.mark.long
def test_the_build_quantises_the_weights(tiny):
    in_float32 = tiny.program.stat().st_size
    try:
        prompt, answer = tiny.build("int8").ids("Hello", *GREEDY, "--max-tokens", 40)
        assert tiny.program.stat().st_size < in_float32
    finally:
        tiny.build()
    logits = checkpoints.logits_in_numpy(WEIGHTS, prompt + answer)[len(prompt) - 1 : -1]
    assert len(answer) > 4
    assert np.all(logits[range(len(answer)), answer] > logits.max(-1) - logits.std() / 4)


@pytest.mark.long
def test_it_has_the_other_kinds_of_tokenizer(prefix, tmp_path):
    for make in (
        checkpoints.with_a_pattern,
        checkpoints.with_a_space_before_each_part,
        checkpoints.with_a_space_at_the_start,
    ):
        tiny_sample(prefix, tmp_path, make()).export().build().check_tokenizer()


def as_in_llama3(frequency, factor=8, context=64, low=1, high=4):
    wavelength = 2 * np.pi / frequency
    if wavelength < context / high:
        return frequency
    if wavelength > context / low:
        return frequency / factor
    smooth = (context / wavelength - low) / (high - low)
    return (1 - smooth) * frequency / factor + smooth * frequency


@pytest.mark.long
def test_it_has_the_other_kinds_of_network(prefix, tmp_path):
    biases = {
        name.replace(".weight", ".bias"): matrix[:, 0] * 3
        for name, matrix in WEIGHTS.items()
        if name.endswith(("q_proj.weight", "k_proj.weight", "v_proj.weight"))
    }
    llama3 = {"rope_type": "llama3", "factor": 8, "original_max_position_embeddings": 64}
    llama3 |= {"low_freq_factor": 1, "high_freq_factor": 4}
    linear = {"type": "linear", "factor": 4}
    for changes, weights, scaled in [
        ({"model_type": "qwen2", "rope_scaling": linear}, WEIGHTS | biases, lambda each: each / 4),
        ({"rope_scaling": llama3}, WEIGHTS, as_in_llama3),
        ({"model_type": "mistral", "sliding_window": 300}, WEIGHTS, lambda each: each),
    ]:
        tokenizer = checkpoints.with_digits_apart()
        source = checkpoints.write(tmp_path / "in", tokenizer, weights, eos_token_id=2, **changes)
        sample = Sample(prefix, source, tmp_path).export().build()
        prompt, answer = sample.ids(LICENCE[:400], "--raw", *GREEDY, "--max-tokens", 20)
        logits = checkpoints.logits_in_numpy(weights, prompt + answer, scaled)
        assert len(answer) > 8 and answer == logits[len(prompt) - 1 : -1].argmax(-1).tolist()
    assert "the model's context of 300" in refusal(sample.program, "--raw", "7" * 300)


@pytest.mark.long
def test_smollm2_answers_as_in_paddle_and_sensibly_with_narrow_weights(
    prefix, paddles, tmp_path, monkeypatch
):
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub

    name, wanted = "HuggingFaceTB/SmolLM2-135M-Instruct", ["*.json", "*.safetensors"]
    checkpoint = Path(huggingface_hub.snapshot_download(name, allow_patterns=wanted))
    sample = Sample(prefix, checkpoint, tmp_path).export().build()
    sample.check_tokenizer()
    for text in ("Why is the sky blue?", "Translate into Chinese: 你好, café 🙂", LICENCE[:3000]):
        prompt, answer = sample.ids(text, *GREEDY, "--max-tokens", 48)
        assert len(answer) > 8 and answer == sample.in_paddle(paddles, prompt, 48)
        printed = run(sample.program, *GREEDY, "--max-tokens", 48, text)
        assert printed == sample.tokenizer.decode(answer) + "\n"

    float_bytes = sample.program.stat().st_size
    sample.export("--cache", "float16")
    for weights, share in (("int8", 0.3), ("int4", 0.2)):
        assert sample.build(weights).program.stat().st_size < share * float_bytes
        assert "Paris" in run(sample.program, *GREEDY, "What is the capital of France?")
