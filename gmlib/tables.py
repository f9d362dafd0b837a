"""Tables for spreadsheets, which run a cell that starts like a formula."""

import re
from typing import Any

import pandas as pd

_FORMULA_START = r"^(?=[=+\-@\t\r ])"


def as_text(cell: Any) -> Any:
    """Text that a spreadsheet would run gets an apostrophe in front. Numbers pass."""
    is_formula = isinstance(cell, str) and re.match(_FORMULA_START, cell)
    return f"'{cell}" if is_formula and not re.fullmatch(r"[-+][\d.e+-]+", cell) else cell


def write_csv(table: pd.DataFrame, file: Any, header: bool) -> None:
    """Add rows of `gmlib.measure`. ``./=a.jpg`` is the same file as ``=a.jpg``, and stays text."""
    safe = table.assign(image=table["image"].str.replace(_FORMULA_START, "./", regex=True))
    safe.to_csv(file, index=False, header=header, lineterminator="\n")
