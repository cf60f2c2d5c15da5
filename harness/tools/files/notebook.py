"""Jupyter notebooks. They stay JSON text, so that `edit` and `grep` see the same lines."""

import json
import re
from collections.abc import Iterator

from harness.tools.files.paging import Line

SUFFIX = ".ipynb"

_BINARY_TYPE = r'"(?:image/(?!svg)[\w.+-]+|application/pdf)": *'
_BASE64 = r"(?:[A-Za-z0-9+/=]++|\\[n/])++"
_IN_ONE_STRING = re.compile(rf'({_BINARY_TYPE}"){_BASE64}')
_IN_ONE_LIST = re.compile(rf'({_BINARY_TYPE}\[")(?:{_BASE64}|", *")++')
_IN_URL = re.compile(r"(;base64,)[A-Za-z0-9+/=]{100,}")
_LIST_OPENS = re.compile(rf"{_BINARY_TYPE}\[$")
_LIST_ITEM = re.compile(rf'\s*"{_BASE64}",?')
_PLACEHOLDER = "[base64 left out]"


def without_base64(lines: Iterator[Line]) -> Iterator[Line]:
    in_list = False
    for line in lines:
        if in_list and _LIST_ITEM.fullmatch(line.text):
            continue
        in_list = bool(_LIST_OPENS.search(line.text))
        text = line.text
        for pattern in (_IN_ONE_STRING, _IN_ONE_LIST, _IN_URL):
            text = pattern.sub(rf"\1{_PLACEHOLDER}", text)
        if in_list:
            text += f" {_PLACEHOLDER}"
        yield line if text == line.text else line._replace(text=text, whole=False)


def check(source: str) -> None:
    """Raises `ValueError` if Jupyter could not open this."""
    notebook = json.loads(source)
    if not isinstance(notebook, dict) or "nbformat" not in notebook:
        raise ValueError("it has no nbformat")
    if notebook["nbformat"] != 4:
        return
    if not isinstance(notebook.get("cells"), list):
        raise ValueError("it has no list of cells")
    for number, cell in enumerate(notebook["cells"], 1):
        if not isinstance(cell, dict):
            raise ValueError(f"cell {number} is not an object")
        needed = ["cell_type", "source", "metadata"]
        if cell.get("cell_type") == "code":
            needed += ["outputs", "execution_count"]
        missing = [key for key in needed if key not in cell]
        if missing:
            raise ValueError(f"cell {number} has no {missing[0]}")
