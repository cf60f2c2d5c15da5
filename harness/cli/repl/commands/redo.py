"""/redo puts back what was undone."""

from harness.cli.repl.chat import Chat
from harness.cli.repl.rewinding import report_move
from harness.cli.repl.slash import Command
from harness.features import controls


async def run(chat: Chat, argument: str) -> None:
    turns = controls.redo_arguments(argument).N
    chat.view.begin("restoring", stoppable=False)
    report_move(chat.screen, await chat.agent.redo(turns), "Redid")


COMMAND = Command("/redo [N]", "put back what was undone", run)
