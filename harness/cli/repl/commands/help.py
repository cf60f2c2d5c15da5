"""/help lists the commands and keys."""

from harness.cli.repl.chat import Chat
from harness.cli.repl.slash import Command, built_in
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
    own = [
        (f"/{each.name} {each.argument_hint}".strip(), brief(each.description, 200))
        for each in chat.agent.commands()
    ]
    for rows in filter(None, [commands, own, KEYS]):
        chat.screen.gap()
        chat.screen.table(rows)


COMMAND = Command("/help", "list commands and keys", run, at_once=True)
