"""/redo puts back what was undone."""

from harness.cli.repl import arguments
from harness.cli.repl.chat import Chat
from harness.cli.repl.rewinding import report_move
from harness.cli.repl.slash import Command


async def run(chat: Chat, argument: str) -> None:
    parser = arguments.Arguments(COMMAND.usage)
    parser.add_argument("N", nargs="?", type=arguments.number, default=1)
    turns = parser.read(argument).N
    chat.view.begin("restoring", stoppable=False)
    report_move(chat.screen, await chat.agent.redo(turns), "Redid")


COMMAND = Command("/redo [N]", "put back what was undone", run)
