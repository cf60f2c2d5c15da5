"""/context shows what fills the model's window."""

from harness.cli.render.screen import styled
from harness.cli.repl.chat import Chat
from harness.cli.repl.slash import Command

BAR = 30


async def run(chat: Chat, argument: str) -> None:
    use = chat.agent.context()
    window = f"{use.window:,}" if use.known else f"an assumed {use.window:,}"
    share = use.used / use.window
    chat.screen.say(f"About {use.used:,} of {window} tokens are in use ({share:.0%}).")
    parts = {name: tokens for name, tokens in use.parts.items() if tokens}
    column = max(map(len, parts), default=0)
    for name, tokens in parts.items():
        row = styled(f"  {name:<{column}} {tokens:>9,}  ")
        length = max(1, round(BAR * tokens / sum(parts.values())))
        chat.screen.print(chat.screen.fit(row + styled("■" * length, "cyan")))


COMMAND = Command("/context", "what fills the context window", run, at_once=True)
