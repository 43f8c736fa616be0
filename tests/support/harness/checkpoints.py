"""Tiny Llama-style checkpoints in Hugging Face's layout, with random weights."""

import json

import numpy as np
import safetensors.numpy
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from tokenizers.trainers import BpeTrainer

from harness.environment import ROOT

TEXTS = [
    "It's 2031, and we've 12,345.6 reasons  to   wait.\n\n\tThey'LL see\r\n",
    " naïve café, cafe\u0301, Ärger, Привет мир, γειά, שלום, ٣٤ ½ Ⅷ",
    "你好，世界！これはテストです。 한국어 🙂👩‍👩‍👧 \U000e0041",
    "\na\u00a0b\u2003c\u3000\x0b\x0c\x85\x1c \u2028\u2581x\x00\x04\x7f  ",
    "<|im_start|>user\nif (a<b) {x+=1;}<|im_end|> after<|im_ <tool>",
]
SPECIAL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
TEMPLATE = (
    "{% for each in messages %}<|im_start|>{{ each.role }}\n{{ each.content }}{{ eos_token }}\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
CONFIG = {
    "model_type": "llama",
    "vocab_size": 800,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 700,
    "rope_theta": 500,
    "rms_norm_eps": 1e-5,
    "tie_word_embeddings": False,
    "eos_token_id": [2, *range(400, 412)],
}


def _trained(tokenizer, **options):
    corpus = [(ROOT / "LICENSE").read_text(), *TEXTS * 20]
    trainer = BpeTrainer(special_tokens=SPECIAL_TOKENS, show_progress=False, **options)
    tokenizer.train_from_iterator(corpus, trainer)
    tokenizer.add_tokens(["<tool>"])
    return tokenizer


def _byte_level(split, use_regex, **options):
    tokenizer = Tokenizer(models.BPE(**options))
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=use_regex)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, to_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    return _trained(tokenizer, vocab_size=780, initial_alphabet=to_bytes.alphabet())


def with_digits_apart():
    """Byte-level, as in SmolLM."""
    return _byte_level(pre_tokenizers.Digits(individual_digits=True), use_regex=True)


def with_a_pattern():
    """Byte-level, with the steps of Llama 3 and of Qwen."""
    words = Regex(r"(?i:'s|'ll)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|\s*[\r\n]+|\s+(?!\S)")
    tokenizer = _byte_level(pre_tokenizers.Split(words, "isolated"), False, ignore_merges=True)
    tokenizer.normalizer = normalizers.NFC()
    first = SPECIAL_TOKENS[0]
    tokenizer.post_processor = processors.TemplateProcessing(f"{first} $A", None, [(first, 0)])
    return tokenizer


def _with_byte_fallback():
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = pre_tokenizers.Metaspace()
    fields = json.loads(_trained(trained, vocab_size=520, limit_alphabet=80).to_str())["model"]
    pieces = [*fields["vocab"], *(f"<0x{byte:02X}>" for byte in range(256))]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    merges = list(map(tuple, fields["merges"]))
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, byte_fallback=True))
    tokenizer.add_special_tokens(SPECIAL_TOKENS)
    return tokenizer


def with_a_space_before_each_part():
    """As in Llama 2."""
    tokenizer = _with_byte_fallback()
    steps = [normalizers.Prepend("\u2581"), normalizers.Replace(" ", "\u2581")]
    tokenizer.normalizer = normalizers.Sequence(steps)
    return tokenizer


def with_a_space_at_the_start():
    """As in Mistral."""
    tokenizer = _with_byte_fallback()
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    return tokenizer


def random_weights():
    random = np.random.default_rng(0)
    width, hidden, words = (CONFIG[f"{name}_size"] for name in ("hidden", "intermediate", "vocab"))
    keys = width // CONFIG["num_attention_heads"] * CONFIG["num_key_value_heads"]
    layer = {
        "input_layernorm": [width],
        "self_attn.q_proj": [width, width],
        "self_attn.k_proj": [keys, width],
        "self_attn.v_proj": [keys, width],
        "self_attn.o_proj": [width, width],
        "post_attention_layernorm": [width],
        "mlp.gate_proj": [hidden, width],
        "mlp.up_proj": [hidden, width],
        "mlp.down_proj": [width, hidden],
    }
    shapes = {
        "model.embed_tokens": [words, width],
        "model.norm": [width],
        "lm_head": [words, width],
    }
    for index in range(CONFIG["num_hidden_layers"]):
        shapes |= {f"model.layers.{index}.{name}": shape for name, shape in layer.items()}
    return {
        f"{name}.weight": random.normal(len(shape) == 1, 0.2, shape).astype(np.float32)
        for name, shape in shapes.items()
    }


def write(folder, tokenizer, weights, **changes):
    """`changes` are to config.json."""
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(CONFIG | changes))
    chat = {"chat_template": TEMPLATE, "eos_token": "<|im_end|>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(chat))
    tokenizer.save(str(folder / "tokenizer.json"))
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    return folder


def logits_in_numpy(weights, tokens, scaled=lambda frequency: frequency):
    """After each of the tokens, in float64, with the rotation as a product of complex numbers."""
    heads, count = CONFIG["num_attention_heads"], len(tokens)
    half = CONFIG["hidden_size"] // heads // 2
    frequencies = [scaled(CONFIG["rope_theta"] ** -(index / half)) for index in range(half)]
    rotation = np.exp(1j * np.outer(range(count), frequencies))

    def norm(x, name):
        mean_square = np.mean(x * x, -1, keepdims=True) + CONFIG["rms_norm_eps"]
        return x / np.sqrt(mean_square) * weights[f"{name}.weight"]

    def linear(x, name):
        return x @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)

    def by_head(x):
        x = x.reshape(count, -1, 2 * half).swapaxes(0, 1)
        return x.repeat(heads // len(x), 0)

    x = weights["model.embed_tokens.weight"][tokens].astype(np.float64)
    for index in range(CONFIG["num_hidden_layers"]):
        layer = f"model.layers.{index}"
        y = norm(x, f"{layer}.input_layernorm")
        q, k, v = (by_head(linear(y, f"{layer}.self_attn.{each}_proj")) for each in "qkv")
        q, k = ((each[..., :half] + 1j * each[..., half:]) * rotation for each in (q, k))
        attended = np.tril(np.exp((q @ k.conj().swapaxes(1, 2)).real / np.sqrt(2 * half)))
        mixed = (attended @ v / attended.sum(-1, keepdims=True)).swapaxes(0, 1)
        x = x + linear(mixed.reshape(count, -1), f"{layer}.self_attn.o_proj")
        y = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (linear(y, f"{layer}.mlp.{each}_proj") for each in ("gate", "up"))
        x = x + linear(gate / (1 + np.exp(-gate)) * up, f"{layer}.mlp.down_proj")
    return linear(norm(x, "model.norm"), "lm_head")
