import re

from harness.environment import ROOT


def test_the_manuals_examples_run_as_written(tmp_path, monkeypatch):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    assert len(examples) >= 3 and all("assert " in example for example in examples)
    (tmp_path / "samples").symlink_to(ROOT / "samples")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(examples), {})
