"""`mini-harness sessions`: this workspace's sessions, the last used first."""

import json
import time
from argparse import Namespace

from harness.config.settings import default_state_dir
from harness.core.views import SessionInfo
from harness.features.sessions import sessions
from harness.util.text import visible
from harness.util.workspace import open_workspace


def run(args: Namespace) -> int:
    found = sessions(default_state_dir(), open_workspace(args.workspace))
    if args.json:
        print(json.dumps([vars(each) for each in found], default=str, indent=1))
    else:
        print(
            "\n".join(map(_row, found)) or "There is no session in this workspace yet."
        )
    return 0


def _row(session: SessionInfo) -> str:
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(session.updated))
    label = "(script) " if session.origin == "api" else ""
    return visible(f"{session.id}  {when}  {label}{session.title}")
