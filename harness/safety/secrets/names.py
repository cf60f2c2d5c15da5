"""What a variable's name says about it. The environment has no other mark of a secret."""

import re

# These count at the end of any word, as in PGPASSWORD and authToken.
_ENDINGS = (
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "CREDENTIAL",
    "APIKEY",
    "ACCESSKEY",
    "ACCOUNTKEY",
    "PRIVATEKEY",
    "SECRETKEY",
    "CONNECTIONSTRING",
)
_WORDS = {"KEY", "PAT", "AUTH", "AUTHORIZATION", "DSN"}
_LAST_WORDS = {"PW", "SALT", "PEPPER", "WEBHOOK", "COOKIE"}
_CREDENTIAL = re.compile(
    r"(?<!BY)(?<!COM)PASS$|_PWD$|CONNECTION_STRING|WEBHOOK_URL$|(CUSTOM|OTLP\w*)_HEADERS$"
)

# A name that ends in one of these is about a credential at most, as TOKEN_FILE is.
_SETTING_WORD = re.compile(
    "SOCK|FILE|PATH|DIR|ROOT|HOME|URL|URI|HOST|ENDPOINT|NAME|USER|TYPE|MODE|TIMEOUT|TTL|"
    "ENABLED|PROVIDER|LENGTH|LIMIT|METHOD|HASHER|ALGORITHM|FORMAT|ENCODING|SCOPE|HEADER|"
    "BACKEND|REGION|MODEL|VERSION|LANG|ACCEPT|AGENT"
)
_SETTING = re.compile(r"PUBLIC_KEY|^GIT_CONFIG_KEY_|^MAX_")


def _words(name: str) -> list[str]:
    """The words of a name, without the number in API_KEY2."""
    return [word.rstrip("0123456789") for word in re.split(r"[\W_]+", name.upper())]


def is_setting(name: str) -> bool:
    if name.upper().endswith(("WEBHOOK_URL", "AUTH_HEADER", "AUTHORIZATION_HEADER")):
        return False
    last_word = _words(name)[-1]
    return bool(_SETTING_WORD.fullmatch(last_word) or _SETTING.search(name.upper()))


def is_credential(name: str) -> bool:
    if is_setting(name):
        return False
    words = _words(name)
    if words[-1] in _LAST_WORDS or _CREDENTIAL.search(name.upper()):
        return True
    return any(
        word in _WORDS or word.removesuffix("S").endswith(_ENDINGS) for word in words
    )
