"""`mini-harness show [ID]`: a session's transcript, or its records."""

from argparse import Namespace

from harness.config.settings import default_state_dir
from harness.features import listing
from harness.features.sessions import find
from harness.util.text import visible
from harness.util.workspace import open_workspace


def run(args: Namespace) -> int:
    workspace = open_workspace(args.workspace)
    path = find(default_state_dir(), workspace, args.text or args.resume).path
    for text in listing.as_json(path) if args.json else listing.in_words(path):
        print(visible(text))
    return 0
