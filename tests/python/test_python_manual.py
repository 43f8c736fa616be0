import re

import pytest

from harness.environment import ROOT


@pytest.mark.parametrize("page", ["python.md", "gradients.md", "custom-ops.md"])
def test_the_manuals_examples_run_as_written(page, tmp_path, monkeypatch):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert examples and all("assert " in example for example in examples)
    (tmp_path / "samples").symlink_to(ROOT / "samples")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(examples), {})
