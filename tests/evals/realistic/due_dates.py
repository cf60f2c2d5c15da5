"""A feature that runs through a model, its stored form, a view and a command line."""

from tests.evals.task import TESTS, Task, unit_test
from tests.support.helpers import bash, edit, read

PROMPT = """\
Add due dates to this to-do program. `add TITLE --due 2031-05-17` stores one, and `list` \
shows it after the title as ` (due 2031-05-17)`. `list` puts the earliest first, and items \
without a date last. A date that does not exist is a usage error, and saves nothing. \
Existing todo.json files must still load. Document the option in the README."""

FILES = {
    "README.md": """\
# todo

    python3 -m todo add TITLE
    python3 -m todo done NUMBER
    python3 -m todo list
""",
    "todo/__init__.py": "",
    "todo/item.py": """\
from dataclasses import dataclass


@dataclass
class Item:
    number: int
    title: str
    done: bool = False
""",
    "todo/store.py": """\
import json
from pathlib import Path

from todo.item import Item

FILE = Path("todo.json")


def load():
    rows = json.loads(FILE.read_text()) if FILE.exists() else []
    return [Item(row["n"], row["title"], row["done"]) for row in rows]


def save(items):
    rows = [{"n": item.number, "title": item.title, "done": item.done} for item in items]
    FILE.write_text(json.dumps(rows))
""",
    "todo/view.py": """\
def line(item):
    mark = "x" if item.done else " "
    return f"{item.number}. [{mark}] {item.title}"


def listing(items):
    return "\\n".join(line(item) for item in items)
""",
    "todo/__main__.py": """\
import argparse

from todo import store, view
from todo.item import Item

parser = argparse.ArgumentParser(prog="todo")
commands = parser.add_subparsers(dest="command", required=True)
add = commands.add_parser("add")
add.add_argument("title")
commands.add_parser("done").add_argument("number", type=int)
commands.add_parser("list")
args = parser.parse_args()

items = store.load()
if args.command == "add":
    store.save([*items, Item(len(items) + 1, args.title)])
elif args.command == "done":
    items[args.number - 1].done = True
    store.save(items)
else:
    print(view.listing(items))
""",
    "test_view.py": unit_test(
        "from todo.item import Item\nfrom todo.view import line",
        "line(Item(1, 'Shop', True)), '1. [x] Shop'",
    ),
}

ACCEPT = """
Path("todo.json").write_text('[{"n": 1, "title": "Old", "done": false}]')
python("-m", "todo", "add", "Late", "--due", "2031-05-17")
python("-m", "todo", "add", "Soon", "--due", "2030-12-01")
assert python("-m", "todo", "add", "Never", "--due", "2031-02-30").returncode == 2
python("-m", "todo", "done", "2")
assert python("-m", "todo", "list").stdout.splitlines() == [
    "3. [ ] Soon (due 2030-12-01)",
    "2. [x] Late (due 2031-05-17)",
    "1. [ ] Old",
]
assert "--due" in text("README.md")
"""

SOLUTION = [
    read("todo/item.py"),
    edit("todo/item.py", "= False\n", "= False\n    due: str | None = None\n"),
    read("todo/store.py"),
    edit("todo/store.py", 'row["done"])', 'row["done"], row.get("due"))'),
    edit("todo/store.py", "item.done}", 'item.done, "due": item.due}'),
    read("todo/view.py"),
    edit(
        "todo/view.py",
        '    return f"{item.number}. [{mark}] {item.title}"',
        '    due = f" (due {item.due})" if item.due else ""\n'
        '    return f"{item.number}. [{mark}] {item.title}{due}"',
    ),
    edit(
        "todo/view.py",
        "in items)",
        "in sorted(items, key=lambda item: (not item.due, item.due or '')))",
    ),
    read("todo/__main__.py"),
    edit("todo/__main__.py", "import argparse\n", "import argparse\nimport datetime\n"),
    edit(
        "todo/__main__.py",
        'add.add_argument("title")\n',
        'add.add_argument("title")\n'
        'add.add_argument("--due", type=datetime.date.fromisoformat)\n',
    ),
    edit(
        "todo/__main__.py", "args.title)", "args.title, due=args.due and str(args.due))"
    ),
    read("README.md"),
    edit("README.md", "add TITLE", "add TITLE [--due YYYY-MM-DD]"),
    bash(TESTS),
    "Done.",
]

TASK = Task("add-due-dates", PROMPT, FILES, ACCEPT, SOLUTION, max_steps=40)
