"""Ten small tasks, easiest first. The system prompt was tuned on these."""

from tests.evals.task import TESTS, Task, unit_test
from tests.support.helpers import bash, edit, read, write

TASKS = [
    Task(
        "read-a-fact",
        "Which port does the server use? It is in settings.ini.",
        {"settings.ini": "[server]\nhost = localhost\nport = 7342\n"},
        "assert '7342' in answer",
        [read("settings.ini"), "7342"],
    ),
    Task(
        "create-a-file",
        "Create a file named greeting.txt that contains the line: hello world",
        {},
        "assert text('greeting.txt').strip() == 'hello world'",
        [write("greeting.txt", "hello world\n"), "Done."],
    ),
    Task(
        "find-a-definition",
        "Which file defines the function compute_levy?",
        {
            "app/cart.py": "def total(items):\n    return sum(items)\n",
            "app/duty.py": "def compute_levy(x):\n    return x / 5\n",
        },
        "assert 'duty.py' in answer and 'cart.py' not in answer",
        [("grep", {"pattern": "compute_levy"}), "app/duty.py"],
    ),
    Task(
        "run-a-command",
        "Run report.py with python3 and tell me the number that it prints.",
        {"report.py": "print(sum(n * n for n in range(77)))\n"},
        "assert '149226' in answer.replace(',', '')",
        [bash("python3 report.py"), "149226"],
    ),
    Task(
        "change-a-value",
        "In config.json, change retries from 3 to 5.",
        {"config.json": '{\n  "name": "sync",\n  "retries": 3,\n  "delay": 30\n}\n'},
        "assert json.loads(text('config.json')) == {'name': 'sync', 'retries': 5, 'delay': 30}",
        [
            read("config.json"),
            edit("config.json", '"retries": 3', '"retries": 5'),
            "Done.",
        ],
    ),
    Task(
        "add-a-function",
        "Add a function triple(x) to maths.py that returns three times x. Keep what is there.",
        {"maths.py": "def double(x):\n    return x * 2\n"},
        "from maths import *\nassert (double(4), triple(4)) == (8, 12)",
        [
            read("maths.py"),
            edit(
                "maths.py", "x * 2\n", "x * 2\n\n\ndef triple(x):\n    return x * 3\n"
            ),
            "Done.",
        ],
    ),
    Task(
        "fix-a-failing-test",
        "The test in test_shapes.py fails. Fix the bug in shapes.py.",
        {
            "shapes.py": "def area(width, height):\n    return width + height\n",
            "test_shapes.py": unit_test("from shapes import area", "area(3, 4), 12"),
        },
        "from shapes import area\nassert (area(3, 4), area(5, 7)) == (12, 35)",
        [read("shapes.py"), edit("shapes.py", "+", "*"), "Done."],
        TESTS,
    ),
    Task(
        "rename-across-files",
        "Rename the function get_usr to get_user everywhere in this project.",
        {
            "users.py": "def get_usr(id):\n    return {'id': id}\n",
            "views.py": "from users import get_usr\n\n\ndef page(id):\n    return get_usr(id)['id']\n",
        },
        "import users, views\nassert views.page(2) == users.get_user(2)['id'] == 2\n"
        "assert 'get_usr' not in text('users.py') + text('views.py')",
        [bash("perl -pi -e s/get_usr/get_user/g *.py"), "Done."],
    ),
    Task(
        "find-and-fix-a-bug",
        "The tests fail. Find the cause and fix it without changing the tests.",
        {
            "pages.py": "def page_count(items, size):\n    return items // size\n",
            "listing.py": "from pages import page_count\n\n\n"
            "def footer(items):\n    return f'{page_count(items, 10)} pages'\n",
            "test_listing.py": unit_test(
                "from listing import footer",
                "footer(20), '2 pages'",
                "footer(21), '3 pages'",
            ),
        },
        "from listing import footer\nassert [footer(n) for n in (20, 21, 39)] == ['2 pages', '3 pages', '4 pages']",
        [
            read("pages.py"),
            edit("pages.py", "items // size", "-(-items // size)"),
            "Done.",
        ],
        TESTS,
    ),
    Task(
        "add-a-feature",
        "Give Stock in stock.py a method remove(name, count). "
        "It raises ValueError, and changes nothing, "
        "if there are too few.",
        {
            "stock.py": "class Stock:\n    def __init__(self):\n        self.items = {}\n\n"
            "    def add(self, name, count):\n"
            "        self.items[name] = self.items.get(name, 0) + count\n"
        },
        "import unittest\nfrom stock import Stock\ns = Stock()\ns.add('a', 5)\ns.remove('a', 2)\n"
        "for name in 'ab':\n    unittest.TestCase().assertRaises(ValueError, s.remove, name, "
        "4)\nassert s.items == {'a': 3}",
        [
            bash(
                "cat >> stock.py <<'E'\n\n    def remove(self, name, count):\n        if self.items.get(name, "
                "0) < count:\n"
                "            raise ValueError(name)\n        self.items[name] -= count\nE"
            ),
            "Done.",
        ],
    ),
]
