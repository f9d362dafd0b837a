import re
import shutil
from pathlib import Path

import nbformat
from PIL import Image


def test_the_tutorials_code_runs_as_it_is_written(pretrained, photographs, tmp_path, monkeypatch):
    pretrained("resnet18.tv_in1k")
    notebook = nbformat.read(Path(__file__).parents[1] / "notebooks" / "tutorial.ipynb", 4)
    code = "".join(re.findall(r"```python\n(.*?)```", notebook.cells[0].source, re.DOTALL))
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for path in photographs:
        shutil.copy(path, "photos")
    exec(code, names := {})
    assert len(names["table"]) == len(names["twin_table"]) == 20 * len(photographs)
    assert (names["table"]["gm"] - names["twin_table"]["gm"]).abs().max() > 0.5
    assert Image.open("profile.png").width > 1000
