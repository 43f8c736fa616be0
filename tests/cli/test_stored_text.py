"""IR text in the forms that release 0.1 wrote."""

import numpy as np
import pytest

from harness import c_api, tool
from harness.compare import assert_agree
from harness.ir_text import text_program
from harness.toolchain import text_file


@pytest.mark.parametrize("points", [(0, 1, -1), (0, 0.625, -0.625, 1.5, -1.5)])
def test_a_dumped_winograd_convolution_still_runs(tmp_path, points):
    random = np.random.default_rng(0)
    taps = random.standard_normal((16, 16, 3, 3))
    x = random.standard_normal((1, 16, 9, 9)).astype(np.float32)
    rows = [np.array([1, p, p * p]) / np.prod([p - q for q in points if q != p]) for p in points]
    transform = np.array([*rows, [0, 0, 1]])
    stored = np.einsum("ai,bj,fcij->abcf", transform, transform, taps).astype(np.float32)
    packed = f"float32[1, 1, {len(transform)}, {len(transform)}, 16, 16]"
    text = text_program(
        f"%w = prim.constant() {{learned = true, value = dense<{packed}>"
        f'"{stored.tobytes().hex()}"}} : {packed}',
        "%y = prim.winograd_conv(%x, %w) {channels = 16, dilations = [1, 1], groups = 1,"
        " pads = [0, 0], sizes = [7, 7], strides = [1, 1]} : float32[1, 16, 7, 7]",
        inputs="%x: float32[1, 16, 9, 9]",
        outputs="%y",
    )
    library = tool.compile_library(text_file(tmp_path / "m.pir", text), tmp_path)
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))
    expected = np.einsum("nchwij,fcij->nfhw", windows, taps).astype(np.float32)
    with c_api.Context(library, 1) as context:
        assert_agree(context.run_on([x]), [expected], 1e-5)
