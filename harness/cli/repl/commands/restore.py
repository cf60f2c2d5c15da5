"""/restore gives one file a version that undo has kept."""

import time

from harness.cli.repl.chat import Chat
from harness.cli.repl.slash import Command
from harness.core.changes import Version
from harness.features import controls
from harness.util.text import count


async def run(chat: Chat, argument: str) -> None:
    parser = controls.Arguments("/restore PATH [--list] [--version N]")
    parser.add_argument("PATH", type=controls.path)
    parser.add_argument("--list", action="store_true")
    parser.add_argument("--version", type=controls.number)
    given = parser.read(argument)
    if given.list:
        await _list(chat, given.PATH)
        return
    version = await chat.agent.restore(given.PATH, given.version)
    chat.screen.say(f"Restored {given.PATH} to its version of {_describe(version)}.")


async def _list(chat: Chat, path: str) -> None:
    versions = await chat.agent.versions(path)
    if not versions:
        chat.screen.say(f"No version of {path} is kept.")
    for version in versions:
        held = " (what it holds now)" if version.current else ""
        chat.screen.say(f"{version.number:>3}  {_describe(version)}{held}")


def _describe(version: Version) -> str:
    when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(version.time))
    return f"{when}, {count(version.size, 'byte')}"


COMMAND = Command("/restore PATH", "bring back one file; also --list, --version N", run)
