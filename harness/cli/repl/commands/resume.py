"""/resume goes over to another of this workspace's sessions."""

from harness.cli.render.figures import age
from harness.cli.repl.chat import Chat
from harness.cli.repl.slash import Command
from harness.core.errors import ConfigError
from harness.core.views import SessionInfo


async def run(chat: Chat, argument: str) -> None:
    session = argument or await _pick(chat)
    if not session:
        return
    if not chat.agent.session.startswith(session):
        await chat.switch(session)
    chat.recap()


async def _pick(chat: Chat) -> str:
    others = [each for each in chat.agent.sessions() if each.id != chat.agent.session]
    if not others:
        raise ConfigError("This workspace has no other session.")
    index = await chat.terminal.pick("Resume which?", [_row(each) for each in others])
    return "" if index is None else others[index].id


def _row(session: SessionInfo) -> str:
    origin = "(script) " if session.origin == "api" else ""
    return f"{age(session.updated):<11} {session.id}  {origin}{session.title}"


COMMAND = Command("/resume [ID]", "go over to another session", run)
