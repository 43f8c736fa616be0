"""Follows docs/getting-started.md with the code that the page shows."""

import re

import numpy as np
import pytest
from PIL import Image

from harness import pictures
from harness.saved_program import reference_outputs
from harness.toolchain import run, text_file

pytestmark = pytest.mark.xdist_group("installed")


def test_the_page_leads_to_a_program_that_finds_text(prefix, models, paddles, tmp_path):
    page = (prefix / "share/pirc/docs/getting-started.md").read_text()
    blocks = dict(re.findall(r"```(\w*)\n(.*?)```", page, re.DOTALL))
    text_file(tmp_path / "detect.c", blocks["c"])
    text_file(tmp_path / "CMakeLists.txt", blocks["cmake"])
    (tmp_path / "det").symlink_to(models / "ppocr-v3-det")
    run("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)

    bgr = np.array(pictures.pages(models)[0].resize((480, 320)))[..., ::-1]
    bgr.tofile(tmp_path / "page.bgr")
    run("sh", "-c", "build/detect < page.bgr > text.pgm", cwd=tmp_path)

    planes = (bgr / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    batch = np.ascontiguousarray(planes.transpose(2, 0, 1)[None], np.float32)
    program = models / "ppocr-v3-det/inference.pdmodel"
    ((expected,),) = paddles["legacy"].call(reference_outputs, program, [[batch]])
    assert (expected > 0.5).mean() > 0.01
    with Image.open(tmp_path / "text.pgm") as found:
        assert np.abs(np.array(found) - np.floor(255 * expected[0, 0])).max() <= 1
