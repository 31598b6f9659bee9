"""The manual's tutorial runs, and its two pipelines end with the same rows."""

import re
from pathlib import Path

from support import tuples

import prodelta

PAGE = Path(__file__).parents[3] / "docs" / "tutorial.md"


def test_the_port_gives_the_rows_of_the_original(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    exec("\n".join(blocks), {})
    for layer, count in [("bronze", 7), ("silver", 3), ("gold", 2)]:
        old, new = (prodelta.Table(f"{lake}/{layer}").scan() for lake in ("old", "new"))
        assert tuples(new, *old.column_names) == tuples(old)
        assert new.count() == count
