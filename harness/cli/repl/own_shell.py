"""`!command` runs the user's own command, and shares its output with their next message."""

from harness.cli.render.screen import styled
from harness.cli.repl.chat import Chat, Stopped

KEPT_IF_STOPPED = 4000  # characters


async def run(chat: Chat, command: str) -> None:
    tail = ""

    async def show(text: str) -> None:
        nonlocal tail
        tail = (tail + text)[-KEPT_IF_STOPPED:]
        chat.view.output(text)

    chat.view.details.expect(chat.agent.mask(command))
    try:
        done = await chat.errand("running", chat.agent.shell(command, show))
    except Stopped:
        _print(chat, tail)
        raise
    output = _print(chat, done.stdout)
    outcome = f"exit status {done.status}"
    chat.screen.say(f"{outcome}; shared with your next message", "dim", "  └ ")
    chat.turns.share(f"I ran `{command}` myself ({outcome}):\n{output}")


def _print(chat: Chat, output: str) -> str:
    text = output.replace("\r\n", "\n").rstrip("\n")
    if text:
        chat.screen.print(styled(text))
    return text
