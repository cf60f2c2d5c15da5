"""/undo takes back the last turns."""

from harness.cli.repl.chat import Chat
from harness.cli.repl.rewinding import report_move
from harness.cli.repl.slash import Command
from harness.features import controls


async def run(chat: Chat, argument: str) -> None:
    given = controls.undo_arguments(argument)
    chat.view.begin("restoring", stoppable=False)
    result = await chat.agent.undo(
        given.N, keep=given.keep, files_only=given.files_only
    )
    report_move(
        chat.screen, result, "Undid the files of" if given.files_only else "Undid"
    )


COMMAND = Command("/undo [N]", "take back turns; also --keep PATH, --files-only", run)
