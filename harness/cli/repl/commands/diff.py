"""/diff shows what the last turn or the session changed."""

from itertools import islice

from harness.cli.render import diff
from harness.cli.repl.chat import Chat
from harness.cli.repl.slash import Command
from harness.core.errors import ConfigError

MOST_ROWS = 1000


async def run(chat: Chat, argument: str) -> None:
    if argument not in ("", "session"):
        raise ConfigError("Use /diff for the last turn, or /diff session.")
    text = await chat.errand("comparing", chat.agent.diff(session=bool(argument)))
    if not text:
        chat.screen.say("No file changed.")
        return
    chat.view.details.keep("", text, is_diff=True)
    rows = diff.diff_rows(chat.screen, diff.parse(text))
    chat.screen.print(*islice(rows, MOST_ROWS))
    if next(rows, None) is not None:
        chat.screen.say("… Ctrl+O shows all", "dim")


COMMAND = Command("/diff [session]", "what the last turn or the session changed", run)
