"""Prepares both engines for each type of weights, times them in alternation, and reports."""

import contextlib
import functools
import math
import os
import statistics
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import cache
import report
from decoder import for_llama_cpp, for_paddle, for_pirc, running
from harness import environment
from harness.compare import Array
from harness.compilation import Compilation
from harness.worker import Worker
from interleaving import DisagreementError, held_to, interleave

CHECKPOINT = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = Path("/usr/share/common-licenses/GPL-3")
SAMPLE = environment.ROOT / "samples/generate"
# By pirc's name for the weights, llama.cpp's.
KINDS = {"int8": "Q8_0", "int4": "Q4_0", "fp32": "F32"}
PIRC, FLASH, PLAIN = "pirc", "flash attention", "plain attention"
# In nats. Beyond it, an engine in float32 does not run Paddle's network.
MOST_DIVERGENCE = 1e-4


@dataclass(frozen=True)
class Task:
    title: str
    tokens: int
    time: Callable[[], float]
    trial_rounds: int


STEP = Task(f"A step, with {running.PROMPT} tokens cached", 1, running.time_step, 3)
PROMPT = Task(f"A prompt of {running.PROMPT} tokens", running.PROMPT, running.time_prompt, 1)


@dataclass(frozen=True)
class Contest:
    """Both engines, with one type of weights."""

    weights: str
    engines: dict[str, running.Engine]
    compilation: Compilation

    @property
    def titles(self) -> dict[str, str]:
        return {PIRC: f"pirc {self.weights}", FLASH: f"llama.cpp {KINDS[self.weights]}"}


def python_for(engine: str) -> Path:
    """bench/run makes these environments."""
    return Path(sys.executable if engine == PIRC else os.environ["PIRC_LLAMA_PYTHON"])


class Files:
    """Each is made once, and then kept."""

    def __init__(self) -> None:
        self._paddle = Path(os.environ["PIRC_PADDLE3_PYTHON"])
        with Worker(self._paddle) as worker:
            self._source = worker.call(for_paddle.download, CHECKPOINT)
        self.reference: for_paddle.Reference = cache.made(
            for_paddle.predict, self._source, self._exported("float32"), TEXT, python=self._paddle
        )

    def _exported(self, cache_type: str) -> Path:
        arguments = sorted(SAMPLE.glob("*.py")), self._source, cache_type
        return cache.made(for_paddle.export_network, *arguments, python=self._paddle)

    def contest(self, weights: str) -> Contest:
        # With narrow weights the cache is in float16, as llama.cpp's always is.
        model = self._exported("float32" if weights == "fp32" else "float16")
        states, peer = model / "states.txt", python_for(FLASH)
        gguf = cache.made(for_llama_cpp.write_gguf, self._source, python=peer)
        if weights != "fp32":
            model = cache.made(for_pirc.quantize, environment.PIRC, model, weights)
            arguments = for_llama_cpp.PINS, gguf, KINDS[weights]
            gguf = cache.made(for_llama_cpp.quantize, *arguments, python=peer)
        compilation = cache.made(for_pirc.compile_decoder, environment.PIRC, model, states)
        engines: dict[str, running.Engine] = {
            PIRC: for_pirc.Pirc(compilation.library),
            FLASH: for_llama_cpp.LlamaCpp(gguf, flash_attention=True),
            PLAIN: for_llama_cpp.LlamaCpp(gguf, flash_attention=False),
        }
        return Contest(weights, engines, compilation)


def quality_rows(contest: Contest, reference: for_paddle.Reference) -> list[list[str]]:
    def score(name: str) -> running.Scores:
        arguments = contest.engines[name], reference.passages, reference.predictions, 1
        return cache.made(running.score, *arguments, python=python_for(name))

    with ThreadPoolExecutor() as pool:
        scored = dict(zip(contest.titles, pool.map(score, contest.titles), strict=True))
    rows = []
    for name, title in contest.titles.items():
        engine, scores = contest.engines[name], scored[name]
        divergence = scores.divergences.mean()
        if contest.weights == "fp32" and not divergence < MOST_DIVERGENCE:
            raise DisagreementError(f"{title} disagrees with Paddle, by {divergence:.2g} nats")
        rise = np.exp(scores.excess_losses.mean())
        error = 1.96 * rise * scores.excess_losses.std() / math.sqrt(len(scores.excess_losses))
        rows.append(
            [
                title,
                f"{engine.file.stat().st_size / 1e6:.1f}",
                f"{reference.perplexity * rise:.3f}",
                f"{100 * (rise - 1):.2f} ± {100 * error:.2f}",
                f"{abs(divergence):.5f}",
            ]
        )
    return rows


def speed_rows(
    contest: Contest, tokens: Array, threads: int, rounds: dict[Task, int]
) -> dict[Task, list[str]]:
    def sample(worker: Worker, task: Task, _round: int) -> float:
        seconds = worker.call(task.time)
        worker.pause()
        return seconds

    rows = {}
    with held_to(threads), contextlib.ExitStack() as stack:
        workers = {name: stack.enter_context(Worker(python_for(name))) for name in contest.engines}
        for name, worker in workers.items():
            worker.call(running.load, contest.engines[name], tokens, threads)
            worker.pause()
        for task, count in rounds.items():
            timers = {name: functools.partial(sample, each, task) for name, each in workers.items()}
            trial = interleave({s: timers[s] for s in (FLASH, PLAIN)}, range(task.trial_rounds))
            setting = min(trial, key=lambda name: min(trial[name]))
            seconds = interleave({name: timers[name] for name in (PIRC, setting)}, range(count))
            rates = [f"{task.tokens / statistics.median(each):.1f}" for each in seconds.values()]
            ratios = [theirs / ours for ours, theirs in zip(*seconds.values(), strict=True)]
            rows[task] = [
                contest.weights,
                str(threads),
                *rates,
                report.estimate(ratios, 2),
                setting,
            ]
            print(f"{task.title}: {', '.join(rows[task])}", file=sys.stderr)
    return rows


def measure(
    weights: Sequence[str], threads: Sequence[int], step_rounds: int, prompt_rounds: int
) -> str:
    files, rounds = Files(), {STEP: step_rounds, PROMPT: prompt_rounds}
    reference = files.reference
    contests = [files.contest(each) for each in weights]
    quality = [row for contest in contests for row in quality_rows(contest, reference)]
    speeds = [
        speed_rows(contest, reference.passages[0], count, rounds)
        for contest in contests
        for count in threads
    ]

    sections = []
    header = ["Workload", "Threads", "pirc, tokens/s", "llama.cpp, tokens/s", "Ratio", "Setting"]
    for task in rounds:
        sections += [f"## {task.title}", report.table(header, (rows[task] for rows in speeds))]
    header = ["Engine", "File, MB", "Perplexity", "Rise, %", "KL divergence, nats"]
    sections += [
        "## Size and quality",
        f"On {reference.passages[:, 1:].size} tokens of {TEXT}, Paddle's perplexity is "
        f"{reference.perplexity:.3f}.",
        report.table(header, quality),
        "## Compiling",
        report.compile_table({each.weights: each.compilation for each in contests}),
    ]
    return "\n\n".join(sections)
