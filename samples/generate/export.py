"""Builds a Llama-style network in Paddle from a public checkpoint, and saves it for `generate`."""

import argparse
import datetime
import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any, NoReturn

import jinja2.sandbox

import checkpoint
import vocabulary
from checkpoint import CheckpointError, Json


def chat_template(folder: Path) -> Json | None:
    """What the checkpoint's template puts around a first message from the user."""
    fields = checkpoint.read_json(folder / "tokenizer_config.json", is_optional=True)
    file = folder / "chat_template.jinja"
    source = file.read_text(encoding="utf-8") if file.exists() else fields.get("chat_template")
    if isinstance(source, list):
        source = next((each["template"] for each in source if each["name"] == "default"), None)
    if source is None:
        return None

    def raise_exception(message: str) -> NoReturn:
        raise jinja2.TemplateError(message)

    special_tokens = {
        name: token["content"] if isinstance(token, dict) else token
        for name, token in fields.items()
        if name.endswith("_token") and token is not None
    }
    marker = "\0"
    jinja = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    try:
        text = jinja.from_string(source).render(
            special_tokens,
            messages=[{"role": "user", "content": marker}],
            add_generation_prompt=True,
            raise_exception=raise_exception,
            strftime_now=datetime.date.today().strftime,
        )
    except jinja2.TemplateError as error:
        raise CheckpointError(f"the chat template fails: {error}") from error
    if text.count(marker) != 1:
        raise CheckpointError("the chat template does not show the user's message once")
    return dict(zip(("before", "after"), text.split(marker), strict=True))


def stop_tokens(folder: Path) -> list[int]:
    tokens: set[Any] = set()
    for name in ("config.json", "generation_config.json"):
        given = checkpoint.read_json(folder / name, is_optional=True).get("eos_token_id")
        tokens.update(given if isinstance(given, list) else [given])
    return sorted(tokens - {None})


def export(source: Path, cache_type: str, folder: Path) -> None:
    config = checkpoint.read_config(source)
    pieces, tokenizer = vocabulary.convert(source)
    settings = {
        "context": config.context,
        "stop_tokens": stop_tokens(source),
        "chat": chat_template(source),
        "tokenizer": tokenizer,
    }
    weights = checkpoint.read_weights(source)

    import llama  # only now, since Paddle takes seconds to load

    states = llama.save(llama.Decoder(config, weights), cache_type, folder / "inference")
    (folder / "states.txt").write_text("".join(f"{new}={old}\n" for new, old in states.items()))
    (folder / "tokenizer.model").write_bytes(pieces)
    (folder / "generate.json").write_text(json.dumps(settings, indent=1) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", help="a folder, or a model's name on huggingface.co")
    parser.add_argument("folder", type=Path, help="where to save the program and its tokenizer")
    parser.add_argument(
        "--cache",
        choices=["float32", "float16"],
        default="float32",
        help="the type of the cached keys and values; default: %(default)s",
    )
    arguments = parser.parse_args()
    try:
        source = checkpoint.locate(arguments.checkpoint)
        arguments.folder.mkdir(parents=True, exist_ok=True)
        # A failure leaves an earlier export whole.
        with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
            export(source, arguments.cache, Path(scratch))
            for file in Path(scratch).iterdir():
                shutil.move(file, arguments.folder / file.name)
    except (CheckpointError, OSError) as error:
        sys.exit(f"export.py: {error}")


if __name__ == "__main__":
    main()
