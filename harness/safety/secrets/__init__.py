"""Keeps secrets out of what the model, the screen and the journal see, by two rules.

1. In the output of a command or a server, a line of a secrets file never shows its value behind
   its name, whatever the name or the value.
2. Anywhere, a bare value is masked only if it could not be an ordinary word, number or setting.
   So are passwords in URLs, and tokens with a vendor's prefix.
"""

from harness.safety.secrets.files import env_files_near, is_env_file, may_name_env_file
from harness.safety.secrets.known import Secrets
from harness.safety.secrets.stream import MaskedStream

__all__ = [
    "MaskedStream",
    "Secrets",
    "env_files_near",
    "is_env_file",
    "may_name_env_file",
]
