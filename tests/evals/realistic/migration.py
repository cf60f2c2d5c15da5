"""A migration in which each caller meets another difference between two interfaces."""

from tests.evals.task import TESTS, Task, unit_test
from tests.support.helpers import bash, edit, read

PROMPT = """\
shop/oldcache.py is deprecated. Move all of its users to shop/cache.py without changing \
how they behave, then delete it. Do not change cache.py."""

FILES = {
    "shop/__init__.py": "",
    "shop/clock.py": '''\
"""The time in seconds. Tests set it."""

now = 0
''',
    "shop/oldcache.py": '''\
"""Deprecated: use shop.cache."""

from shop import clock

_entries = {}


def put(key, value, minutes=5):
    _entries[key] = (value, clock.now + minutes * 60)


def get(key):
    value, end = _entries.get(key, (None, 0))
    return value if clock.now < end else None


def drop(key):
    _entries.pop(key, None)
''',
    "shop/cache.py": '''\
from shop import clock

_entries = {}


def store(key, value, *, seconds):
    _entries[key] = (value, clock.now + seconds)


def has(key):
    return key in _entries and clock.now < _entries[key][1]


def fetch(key):
    """Raises KeyError for an entry that is missing or has expired."""
    if not has(key):
        raise KeyError(key)
    return _entries[key][0]


def remove(key):
    """Raises KeyError for an entry that was never stored."""
    del _entries[key]
''',
    "shop/prices.py": """\
from shop import oldcache


def price(product, look_up):
    key = ("price", product)
    if oldcache.get(key) is None:
        oldcache.put(key, look_up(product))
    return oldcache.get(key)
""",
    "shop/logins.py": """\
from shop.oldcache import drop, get, put


def log_in(token, user):
    put(("login", token), user, 30)


def user_of(token):
    return get(("login", token))


def log_out(token):
    drop(("login", token))
""",
    "shop/limits.py": """\
from shop import oldcache as recent


def may_send_mail(user):
    if recent.get(("mail", user)):
        return False
    recent.put(("mail", user), True, minutes=1)
    return True
""",
    "test_prices.py": unit_test(
        "from shop.prices import price", "price('pen', len), 3"
    ),
}

ACCEPT = """
from shop import cache, clock, limits, logins, prices

assert not os.path.exists("shop/oldcache.py")
raises(KeyError, cache.fetch, "missing")
logins.log_out("unknown")
logins.log_in("t", "ada")
logins.log_in("u", "bob")
logins.log_out("u")
assert logins.user_of("u") is None
assert prices.price("pen", lambda product: 1) == 1
assert limits.may_send_mail("ada")
clock.now = 59
assert not limits.may_send_mail("ada")
clock.now = 60
assert limits.may_send_mail("ada")
clock.now = 299
assert prices.price("pen", lambda product: 2) == 1
clock.now = 300
assert prices.price("pen", lambda product: 2) == 2
clock.now = 1799
assert logins.user_of("t") == "ada"
clock.now = 1800
assert logins.user_of("t") is None
"""

SOLUTION = [
    read("shop/oldcache.py"),
    read("shop/cache.py"),
    ("grep", {"pattern": "oldcache"}),
    read("shop/prices.py"),
    edit("shop/prices.py", "import oldcache", "import cache"),
    edit("shop/prices.py", "oldcache.get(key) is None", "not cache.has(key)"),
    edit(
        "shop/prices.py",
        "oldcache.put(key, look_up(product))\n    return oldcache.get(key)",
        "cache.store(key, look_up(product), seconds=300)\n    return cache.fetch(key)",
    ),
    read("shop/logins.py"),
    edit("shop/logins.py", ".oldcache import drop, get, put", " import cache"),
    edit(
        "shop/logins.py",
        'put(("login", token), user, 30)',
        'cache.store(("login", token), user, seconds=1800)',
    ),
    edit(
        "shop/logins.py",
        'return get(("login", token))',
        'key = ("login", token)\n    return cache.fetch(key) if cache.has(key) else None',
    ),
    edit(
        "shop/logins.py",
        'drop(("login", token))',
        'if cache.has(("login", token)):\n        cache.remove(("login", token))',
    ),
    read("shop/limits.py"),
    edit("shop/limits.py", "oldcache", "cache"),
    edit("shop/limits.py", "recent.get", "recent.has"),
    edit(
        "shop/limits.py",
        'put(("mail", user), True, minutes=1)',
        'store(("mail", user), True, seconds=60)',
    ),
    bash(f"rm shop/oldcache.py && {TESTS}"),
    "Done.",
]

TASK = Task("migrate-the-cache", PROMPT, FILES, ACCEPT, SOLUTION, max_steps=40)
