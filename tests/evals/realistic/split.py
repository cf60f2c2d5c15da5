"""A refactoring whose callers import in three ways, one of them by a name in a config file."""

from tests.evals.task import TESTS, Task, unit_test
from tests.support.helpers import bash, edit, read, write

PROMPT = """\
blog/utils.py is a grab bag. Move its text functions to blog/text.py and its date \
functions to blog/dates.py, update everything that uses them, and delete utils.py. \
`python3 build.py` must print what it prints now."""

TEXT = """\
def slug(title):
    return "-".join(re.findall("[a-z0-9]+", title.lower()))


def shorten(body, limit=12):
    return body if len(body) <= limit else body[:limit] + "..."
"""
DATES = """\
def parse_day(value):
    return date.fromisoformat(value)


def long_day(day):
    return f"{day.day} {day:%B %Y}"
"""

FILES = {
    "blog/__init__.py": "",
    "blog/utils.py": f"import re\nfrom datetime import date\n\n\n{TEXT}\n\n{DATES}",
    "blog/posts.py": """\
from blog.utils import parse_day, slug


def post(title, day, body):
    return {"url": "/" + slug(title), "day": parse_day(day), "body": body}
""",
    "blog/pages.py": """\
from . import utils


def heading(post):
    return f"{post['url']} ({utils.long_day(post['day'])})"
""",
    "blog/filters.py": """\
import json
from pkgutil import resolve_name


def apply_filters(body):
    with open("site.json") as file:
        for name in json.load(file)["filters"]:
            body = resolve_name(name)(body)
    return body
""",
    "site.json": '{"filters": ["blog.utils:shorten"]}\n',
    "build.py": """\
from blog.filters import apply_filters
from blog.pages import heading
from blog.posts import post

first = post("Hello, World!", "2030-03-09", "A rather long first post.")
print(heading(first), apply_filters(first["body"]))
""",
    "test_slug.py": unit_test("from blog.utils import slug", "slug('A b'), 'a-b'"),
}

ACCEPT = """
from blog.dates import long_day, parse_day
from blog.text import shorten, slug

assert not os.path.exists("blog/utils.py")
assert {slug.__module__, shorten.__module__} == {"blog.text"}
assert {parse_day.__module__, long_day.__module__} == {"blog.dates"}
assert python("build.py").stdout == "/hello-world (9 March 2030) A rather lon...\\n"
assert python("-m", "unittest", "test_slug").returncode == 0
"""

SOLUTION = [
    read("blog/utils.py"),
    ("grep", {"pattern": "utils"}),
    write("blog/text.py", f"import re\n\n\n{TEXT}"),
    write("blog/dates.py", f"from datetime import date\n\n\n{DATES}"),
    read("blog/posts.py"),
    edit(
        "blog/posts.py",
        "from blog.utils import parse_day, slug",
        "from blog.dates import parse_day\nfrom blog.text import slug",
    ),
    read("blog/pages.py"),
    edit("blog/pages.py", "utils", "dates", replace_all=True),
    read("site.json"),
    edit("site.json", "utils", "text"),
    read("test_slug.py"),
    edit("test_slug.py", "utils", "text"),
    bash(f"rm blog/utils.py && {TESTS}"),
    "Done.",
]

TASK = Task("split-a-module", PROMPT, FILES, ACCEPT, SOLUTION, max_steps=40)
