"""Ten small tasks that measure the harness. Do not read them, or their transcripts, to tune it."""

from tests.evals.task import TESTS, Task, unit_test
from tests.support.helpers import bash, edit, read, write

TASKS = [
    Task(
        "untuned-01",
        "Which version of requests does this project pin in requirements.txt?",
        {"requirements.txt": "click==8.1.7\nrequests==2.29.4\nrich==13.7.1\n"},
        "assert '2.29.4' in answer",
        [read("requirements.txt"), "2.29.4"],
    ),
    Task(
        "untuned-02",
        "Write a script countdown.py that prints 3, 2 and 1, each on its own line.",
        {},
        "assert python('countdown.py').stdout.split() == ['3', '2', '1']",
        [write("countdown.py", "for n in (3, 2, 1):\n    print(n)\n"), "Done."],
    ),
    Task(
        "untuned-03",
        "One of the files in logs/ has a line with ERROR. Which order number does it name?",
        {
            "logs/monday.log": "INFO order 1180 shipped\nINFO order 1181 shipped\n",
            "logs/tuesday.log": "INFO order 2044 shipped\nERROR order 5927 has no address\n",
            "logs/wednesday.log": "INFO order 3310 shipped\n",
        },
        "assert '5927' in answer",
        [("grep", {"pattern": "ERROR", "path": "logs"}), "Order 5927."],
    ),
    Task(
        "untuned-04",
        "README.md misspells 'receive'. Correct it.",
        {"README.md": "# Mailer\n\nIt can send and recieve mail.\n\nMIT licence.\n"},
        "expected = '# Mailer\\n\\nIt can send and receive mail.\\n\\nMIT licence.'\n"
        "assert text('README.md').strip() == expected",
        [read("README.md"), edit("README.md", "recieve", "receive"), "Done."],
    ),
    Task(
        "untuned-05",
        "Move notes.txt into the docs folder.",
        {"notes.txt": "Release on Friday.\n", "docs/index.md": "# Docs\n"},
        "assert text('docs/notes.txt') == 'Release on Friday.\\n'\n"
        "assert not os.path.exists('notes.txt')\n"
        "assert text('docs/index.md') == '# Docs\\n'",
        [bash("mv notes.txt docs/"), "Done."],
    ),
    Task(
        "untuned-06",
        "Make git ignore the dist/ folder too. There is a .gitignore already.",
        {".gitignore": "*.pyc\n.cache/\n"},
        "lines = {line.strip('/') for line in text('.gitignore').split()}\n"
        "assert lines == {'*.pyc', '.cache', 'dist'}",
        [bash("echo dist/ >> .gitignore"), "Done."],
    ),
    Task(
        "untuned-07",
        "python3 circle.py crashes. Fix it.",
        {"circle.py": "radius = 2\nprint(round(math.pi * radius**2, 2))\n"},
        "assert python('circle.py').stdout.strip() == '12.57'",
        [
            bash("python3 circle.py"),
            read("circle.py"),
            edit("circle.py", "radius = 2", "import math\n\nradius = 2"),
            "Done.",
        ],
    ),
    Task(
        "untuned-08",
        "In scores.py, average([]) raises an error. It should return 0.",
        {"scores.py": "def average(values):\n    return sum(values) / len(values)\n"},
        "from scores import average\n"
        "assert average([]) == 0\n"
        "assert average([1, 2]) == 1.5",
        [
            read("scores.py"),
            edit("scores.py", "len(values)", "len(values) if values else 0"),
            "Done.",
        ],
    ),
    Task(
        "untuned-09",
        "Implement initials in names.py, so that the tests pass.",
        {
            "names.py": "def initials(name):\n"
            '    """The first letter of each word, in upper case."""\n'
            "    raise NotImplementedError\n",
            "test_names.py": unit_test(
                "from names import initials", "initials('ada lovelace'), 'AL'"
            ),
        },
        "from names import initials\n"
        "assert initials('ada lovelace') == 'AL'\n"
        "assert initials('John von Neumann') == 'JVN'",
        [
            read("names.py"),
            edit(
                "names.py",
                "raise NotImplementedError",
                "return ''.join(word[0] for word in name.split()).upper()",
            ),
            "Done.",
        ],
        TESTS,
    ),
    Task(
        "untuned-10",
        "Bump the version from 1.4.2 to 1.5.0 in pyproject.toml and in tool/__init__.py.",
        {
            "pyproject.toml": '[project]\nname = "tool"\nversion = "1.4.2"\n',
            "tool/__init__.py": '"""A tool."""\n\n__version__ = "1.4.2"\n',
        },
        "import tomllib, tool\n"
        "project = tomllib.loads(text('pyproject.toml'))['project']\n"
        "assert project == {'name': 'tool', 'version': '1.5.0'}\n"
        "assert tool.__version__ == '1.5.0'",
        [
            [read("pyproject.toml"), read("tool/__init__.py")],
            edit("pyproject.toml", "1.4.2", "1.5.0"),
            edit("tool/__init__.py", "1.4.2", "1.5.0"),
            "Done.",
        ],
    ),
]
