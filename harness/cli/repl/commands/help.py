"""/help lists the commands and keys."""

from harness.cli.repl.chat import Chat
from harness.cli.repl.slash import Command, built_in, find
from harness.core.views import CommandInfo
from harness.util.text import brief

KEYS = [
    ("Enter", "send; while the agent works, queue for its next step"),
    ("Shift+Enter", "new line; so do Alt+Enter and Ctrl+J"),
    ("Esc", "stop the turn; then type a correction, or Enter to continue"),
    ("Ctrl+C", "stop, then continue, discard or quit; when idle, clear the line"),
    ("Ctrl+D", "leave"),
    ("Shift+Tab", "next mode"),
    ("Up, Ctrl+R", "history; search it"),
    ("Ctrl+O", "open the last output or diff in the pager"),
    ("Ctrl+G", "edit the message in $EDITOR"),
    ("Ctrl+V", "attach the image on the clipboard"),
    ("@path", "attach a file or image (Tab completes)"),
    ("!command", "run it yourself and share the output"),
]


async def run(chat: Chat, argument: str) -> None:
    commands = [(each.usage, each.purpose) for each in built_in().values()]
    own = [_row(each) for each in chat.agent.commands()]
    for rows in filter(None, [commands, own, KEYS]):
        chat.screen.gap()
        chat.screen.table(rows)


def _row(own: CommandInfo) -> tuple[str, str]:
    if find(f"/{own.name}".lower()):
        return f"/{own.name}", "hidden by the built-in command; rename its file"
    return f"/{own.name} {own.argument_hint}".strip(), brief(own.description, 200)


COMMAND = Command("/help", "list commands and keys", run, at_once=True, aliases=("/",))
