"""Runs a compiled model under guard, in a process of its own."""

import ctypes
import math
from dataclasses import dataclass

from harness import c_api, emulated_gpu, tool
from harness.guarded_memory import GuardedAllocator, guarded_input, guarded_output
from harness.worker import Worker

# Thread counts, each with the edge at which its buffers touch their guard, and an order for a GPU.
VARIANTS = ((1, "end", "forwards"), (1, "start", "backwards"), (2, "end", "shuffled"))


@dataclass
class Refusal:
    """The model said that it does not accept the inputs."""

    message: str


class TooLarge(Refusal):
    """The run needs more memory than it may take."""


def run_guarded(library, runs, memory_limit=0):
    """For each list of inputs in `runs`, the list of outputs or a Refusal.

    `memory_limit` bounds the bytes of the workspace, and the elements of each output.
    Raises WorkerError on a crash, a leak, or results that are not bitwise equal in all VARIANTS.
    """
    with Worker() as worker:
        return worker.call(_run_variants, library, runs, memory_limit)


def _run_variants(library, runs, limit):
    first = _run_variant(library, runs, limit, *VARIANTS[0])
    for variant in VARIANTS[1:]:
        for run, results in enumerate(_run_variant(library, runs, limit, *variant)):
            assert _bits(results) == _bits(first[run]), (
                f"run {run} differs between {VARIANTS[0]} and {variant}"
            )
    return first


def _bits(results):
    return results if isinstance(results, Refusal) else [array.tobytes() for array in results]


def _run_variant(library, runs, limit, threads, edge, order):
    on_gpu = library.stem in tool.GPU_CONFIGURATIONS
    driver = on_gpu and emulated_gpu.activate(order=emulated_gpu.ORDERS[order])
    allocator = GuardedAllocator(edge)
    with c_api.Context(library, threads, allocator.callbacks, workspace_limit=limit) as context:
        context.call("set_seed", 0)
        results = [_run_once(context, inputs, edge, limit) for inputs in runs]
    allocator.assert_all_released()
    assert not driver or driver.emulatorLiveObjects() == 0
    return results


def _extent(shape):
    return math.prod(size for size in shape if size > 0)


def _run_once(context, arrays, edge, limit):
    shapes = [list(array.shape) for array in arrays[:4]]
    print(f"running on {shapes}, guarded at the {edge}", flush=True)  # shown after a crash
    inputs = [guarded_input(array, edge) for array in arrays]
    input_tensors = c_api.describe(inputs)
    try:
        if limit and any(
            _extent(shape) > limit for shape, _ in context.output_types(input_tensors)
        ):
            return TooLarge("an output")
        blanks = context.empty_outputs(input_tensors)
        outputs = [None if blank is None else guarded_output(blank, edge) for blank in blanks]
        output_tensors = c_api.describe(outputs)
        context.run(input_tensors, output_tensors)
        return [c_api.copy_of(tensor) for tensor in output_tensors]
    except c_api.StatusError as error:
        if limit and error.status == c_api.OUT_OF_MEMORY:
            return TooLarge("the workspace")
        if error.status != c_api.INVALID_INPUT:
            raise
        return Refusal(str(error))
    finally:
        context.release_memory()  # so that the next run's is poisoned and of exact size too


_WORK = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t)
_PARALLEL_FOR = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t, _WORK, ctypes.c_void_p)


def run_divided(library, inputs, thread_counts):
    """Runs as if on each number of threads, which must all give the bits of one thread.

    Returns the outputs, and for each number the shares of each launch that was divided.
    """
    with Worker() as worker:
        return worker.call(_run_divided, library, inputs, thread_counts)


def _run_divided(library, inputs, thread_counts):
    (expected,) = _run_variant(library, [inputs], 0, *VARIANTS[0])
    shares = {}
    for threads in thread_counts:
        counts = shares[threads] = []

        @_PARALLEL_FOR
        def parallel_for(_, count, work, job, counts=counts):
            counts.append(count)
            for index in range(count):
                work(job, index)

        pool = (ctypes.c_void_p * 2)(ctypes.cast(parallel_for, ctypes.c_void_p))
        allocator = GuardedAllocator("end")
        with c_api.Context(library, threads, allocator.callbacks, thread_pool=pool) as context:
            actual = _run_once(context, inputs, "end", 0)
        assert _bits(actual) == _bits(expected), f"{threads} threads give other bits"
    return expected, shares
