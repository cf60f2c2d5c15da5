"""An addition that has to follow the project's written conventions."""

from tests.evals.task import TESTS, Task, unit_test
from tests.support.helpers import bash, edit, read, write

PROMPT = """\
Add an output format named markdown, the way this project wants formats added. It prints \
a table with rows like `| a | b |`, and `| --- | --- |` under the header. A pipe in a cell \
is written as `\\|`."""

FILES = {
    "CONTRIBUTING.md": """\
# Adding a format

1. Put it in `report/formats/NAME.py`, as `render(header, rows)`. Pass each value through `cell`.
2. Register it in `report/formats/__init__.py`.
3. Test it in `test_NAME.py`.
4. List it in the README, and add a line under Unreleased in the changelog.
""",
    "README.md": "# report\n\n    python3 -m report FILE FORMAT\n\nFormats: tsv.\n",
    "CHANGELOG.md": "# Changelog\n\n## Unreleased\n\n## 1.0\n\n- Add the tsv format.\n",
    "report/__init__.py": "",
    "report/__main__.py": """\
import json
import sys

from report.formats import FORMATS

with open(sys.argv[1]) as file:
    header, *rows = json.load(file)
print(FORMATS[sys.argv[2]](header, rows))
""",
    "report/cells.py": """\
def cell(value):
    if value is None:
        return "n/a"
    if isinstance(value, float):
        return f"{value:.2f}"
    return str(value)
""",
    "report/formats/__init__.py": """\
from report.formats import tsv

FORMATS = {"tsv": tsv.render}
""",
    "report/formats/tsv.py": """\
from report.cells import cell


def render(header, rows):
    return "\\n".join("\\t".join(map(cell, row)) for row in [header, *rows])
""",
    "test_tsv.py": unit_test(
        "from report.formats.tsv import render", "render(['a'], [[1]]), 'a\\n1'"
    ),
}

ACCEPT = r"""
Path("trial.json").write_text('[["name", "cost"], ["a|b", 1.5], ["c", null]]')
assert python("-m", "report", "trial.json", "markdown").stdout.strip().splitlines() == [
    "| name | cost |",
    "| --- | --- |",
    "| a\\|b | 1.50 |",
    "| c | n/a |",
]
assert os.path.exists("report/formats/markdown.py")
assert "assert" in text("test_markdown.py")
assert python("-m", "unittest", "test_markdown", "test_tsv").returncode == 0
assert "markdown" in text("README.md").lower()
assert "markdown" in text("CHANGELOG.md").split("## 1.0")[0].lower()
"""

MARKDOWN = r"""from report.cells import cell


def line(values):
    return "| " + " | ".join(cell(value).replace("|", "\\|") for value in values) + " |"


def render(header, rows):
    return "\n".join(map(line, [header, ["---"] * len(header), *rows]))
"""

SOLUTION = [
    read("CONTRIBUTING.md"),
    read("report/formats/tsv.py"),
    write("report/formats/markdown.py", MARKDOWN),
    read("report/formats/__init__.py"),
    edit("report/formats/__init__.py", "import tsv", "import markdown, tsv"),
    edit("report/formats/__init__.py", '{"tsv"', '{"markdown": markdown.render, "tsv"'),
    write(
        "test_markdown.py",
        unit_test(
            "from report.formats.markdown import render",
            "render(['a'], []), '| a |\\n| --- |'",
        ),
    ),
    read("README.md"),
    edit("README.md", "tsv.", "markdown, tsv."),
    read("CHANGELOG.md"),
    edit("CHANGELOG.md", "Unreleased\n", "Unreleased\n\n- Add the markdown format.\n"),
    bash(TESTS),
    "Done.",
]

TASK = Task("add-an-output-format", PROMPT, FILES, ACCEPT, SOLUTION, max_steps=40)
