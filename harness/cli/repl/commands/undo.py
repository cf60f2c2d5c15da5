"""/undo takes back the last turns."""

from harness.cli.repl import arguments
from harness.cli.repl.chat import Chat
from harness.cli.repl.rewinding import report_move
from harness.cli.repl.slash import Command


async def run(chat: Chat, argument: str) -> None:
    parser = arguments.Arguments("/undo [N] [--keep PATH] [--files-only]")
    parser.add_argument("N", nargs="?", type=arguments.number, default=1)
    parser.add_argument("--keep", action="append", type=arguments.path, default=[])
    parser.add_argument("--files-only", action="store_true")
    given = parser.read(argument)
    chat.view.begin("restoring", stoppable=False)
    result = await chat.agent.undo(
        given.N, keep=given.keep, files_only=given.files_only
    )
    report_move(
        chat.screen, result, "Undid the files of" if given.files_only else "Undid"
    )


COMMAND = Command("/undo [N]", "take back turns; also --keep PATH, --files-only", run)
