"""/cost adds up the session's tokens and dollars."""

from harness.cli.render.figures import cost
from harness.cli.repl.chat import Chat
from harness.cli.repl.slash import Command
from harness.util.text import count


async def run(chat: Chat, argument: str) -> None:
    usage = chat.agent.usage
    parts = [
        count(chat.agent.requests, "request"),
        f"{usage['input']:,} tokens in ({usage['cached']:,} cached)",
        f"{usage['output']:,} out ({usage['reasoning']:,} reasoning)",
    ]
    if usage["estimated"]:
        parts.append("estimated")
    parts.append(cost(usage) or "cost unknown")
    chat.screen.say(" · ".join(parts))


COMMAND = Command("/cost", "tokens and cost so far", run, at_once=True)
