"""Turns the BPE of a tokenizer.json into a SentencePiece model, and the settings that go with it.

SentencePiece merges the two neighbours that give the piece of the highest score, so a piece scores
by the rank of its first merge. The steps before BPE become regular expressions, for ICU.
"""

import re
from pathlib import Path
from typing import Any

from sentencepiece import sentencepiece_model_pb2 as proto

from checkpoint import CheckpointError, Json, read_json

# In a byte-level model, the pieces spell byte B as the character FIRST_BYTE + B.
FIRST_BYTE = 0x100
BYTE_LEVEL_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
SPACE = "\u2581"


def convert(folder: Path) -> tuple[bytes, Json]:
    tokenizer = read_json(folder / "tokenizer.json")
    try:
        settings: Json = _steps_before_bpe(tokenizer) | {
            "added_tokens": [_added_token(each) for each in tokenizer["added_tokens"]],
            "first_tokens": _first_tokens(tokenizer["post_processor"]),
            "keeps_whole_words": tokenizer["model"].get("ignore_merges", False),
        }
        return _sentencepiece_model(tokenizer, settings["is_byte_level"]), settings
    except KeyError as error:
        raise CheckpointError(f"tokenizer.json lacks {error}") from error


def _refusal(what: str, step: object) -> CheckpointError:
    return CheckpointError(f"tokenizer.json: this {what} is not implemented: {step}")


def _flattened(step: Json | None, members: str) -> list[Json]:
    if step is None:
        return []
    if step["type"] != "Sequence":
        return [step]
    return [inner for member in step[members] for inner in _flattened(member, members)]


def _steps_before_bpe(tokenizer: Json) -> Json:
    settings: Json = {"is_byte_level": False, "is_nfc": False, "splits": [], "adds_space": "never"}
    marks_spaces = False
    for step in _flattened(tokenizer["normalizer"], "normalizers"):
        match step:
            case {"type": "NFC"}:
                settings["is_nfc"] = True
            case {"type": "Prepend", "prepend": "\u2581"}:
                settings["adds_space"] = "always"
            case {"type": "Replace", "pattern": {"String": " "}, "content": "\u2581"}:
                marks_spaces = True
            case _:
                raise _refusal("normalizer", step)
    for step in _flattened(tokenizer["pre_tokenizer"], "pretokenizers"):
        match step:
            case _ if settings["is_byte_level"] or marks_spaces:
                raise _refusal("order of pre-tokenizers", step)
            case {"type": "Digits", "individual_digits": are_apart}:
                settings["splits"].append(r"\p{N}" if are_apart else r"\p{N}+")
            case {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": pattern}}:
                settings["splits"].append(pattern)
            case {"type": "ByteLevel", "add_prefix_space": False}:
                settings["is_byte_level"] = True
                settings["splits"] += [BYTE_LEVEL_WORDS] * step.get("use_regex", True)
            case {
                "type": "Metaspace",
                "replacement": "\u2581",
                "prepend_scheme": "first" | "never" as scheme,
                "split": False,
            } if not settings["splits"]:
                settings["adds_space"] = scheme
                marks_spaces = True
            case _:
                raise _refusal("pre-tokenizer", step)
    if not (settings["is_byte_level"] or marks_spaces and tokenizer["model"].get("byte_fallback")):
        raise CheckpointError("tokenizer.json must be byte-level, or fall back to bytes")
    return settings


def _added_token(token: Json) -> Json:
    if token["single_word"] or token["lstrip"] or token["rstrip"]:
        raise _refusal("added token", token)
    return {"id": token["id"], "text": token["content"], "is_special": token["special"]}


def _first_tokens(processor: Json | None) -> list[int]:
    """Those that go before a plain text."""
    first = []
    for step in _flattened(processor, "processors"):
        match step:
            case {"type": "ByteLevel"}:
                pass
            case {"type": "TemplateProcessing", "single": [*before, {"Sequence": _}]}:
                for each in before:
                    first += step["special_tokens"][each["SpecialToken"]["id"]]["ids"]
            case _:
                raise _refusal("post-processor", step)
    return first


def _respelling_of_bytes() -> dict[int, int]:
    """tokenizer.json spells a printable byte as itself, and the others in order from U+0100."""
    printable = [byte for byte in range(256) if chr(byte).isprintable() and byte != ord(" ")]
    others = [byte for byte in range(256) if byte not in printable]
    spelled = {byte: byte for byte in printable} | dict(enumerate(others, 0x100))
    return {character: FIRST_BYTE + byte for character, byte in spelled.items()}


def _sentencepiece_model(tokenizer: Json, is_byte_level: bool) -> bytes:
    bpe = tokenizer["model"]
    if bpe["type"] != "BPE":
        raise _refusal("model", bpe["type"])
    for option in ("dropout", "continuing_subword_prefix", "end_of_word_suffix"):
        if bpe.get(option):
            raise _refusal("option", option)
    ranks: dict[str, int] = {}
    for merge in bpe["merges"]:
        ranks.setdefault("".join(merge.split(" ") if isinstance(merge, str) else merge), len(ranks))
    texts = {index: text for text, index in bpe["vocab"].items()}
    respelling = _respelling_of_bytes() if is_byte_level else {}

    model: Any = proto.ModelProto()
    kinds: Any = proto.ModelProto.SentencePiece
    model.trainer_spec.model_type = proto.TrainerSpec.BPE
    model.trainer_spec.byte_fallback = not is_byte_level
    model.normalizer_spec.add_dummy_prefix = False
    model.normalizer_spec.remove_extra_whitespaces = False
    for index in range(max(texts) + 1):
        text = texts.get(index, "")
        if text in ranks or len(text) == 1:
            model.pieces.add(piece=text.translate(respelling), score=-ranks.get(text, 0))
        elif not is_byte_level and re.fullmatch("<0x[0-9A-F]{2}>", text):
            model.pieces.add(piece=text, type=kinds.BYTE)
        else:  # which no merge gives
            model.pieces.add(piece=text.translate(respelling) or f"<{index}>", type=kinds.CONTROL)
    model.pieces.add(piece="<no piece>", type=kinds.UNKNOWN)
    return bytes(model.SerializeToString())
