"""/rewind goes back to an earlier prompt, after showing what that would change."""

from harness.cli.render.figures import age
from harness.cli.render.trace import report_undo
from harness.cli.repl.chat import Chat
from harness.cli.repl.rewinding import choose_spared, report_move
from harness.cli.repl.slash import Command
from harness.core.errors import UndoError
from harness.core.views import TurnInfo
from harness.util.text import brief, count

QUESTION = "Go back? [Y]es [N]o [S]pare files [F]iles only"
HINT = "F restores the files and keeps the conversation."


async def run(chat: Chat, argument: str) -> None:
    rows = [_row(turn) for turn in reversed(chat.agent.turns)]
    if not rows:
        raise UndoError("There is no earlier prompt to go back to.")
    index = await chat.terminal.pick("Go back to before which prompt?", rows)
    if index is None:
        return
    turns = index + 1
    key, spared = await _confirm(chat, turns)
    if key == "n":
        chat.screen.say("Nothing was changed.", "dim")
        return
    chat.view.begin("restoring", stoppable=False)
    result = await chat.agent.undo(turns, keep=spared, files_only=key == "f")
    if key == "f":
        report_move(chat.screen, result, "Undid the files of")
    else:
        report_move(chat.screen, result, "Undid")
        chat.terminal.offer([result.prompt])


async def _confirm(chat: Chat, turns: int) -> tuple[str, list[str]]:
    """The user's key, and the files that they spared."""
    verb = f"Going back {count(turns, 'turn')} would restore"
    everything = await chat.errand("looking", chat.agent.undo(turns, dry_run=True))
    report_undo(chat.screen, everything, verb)
    spared: list[str] = []
    while (key := await chat.terminal.choose(QUESTION, "ynsf", hint=HINT)) == "s":
        marked = await choose_spared(chat.terminal, everything)
        if marked is not None:
            spared = marked
            preview = await chat.agent.undo(turns, keep=spared, dry_run=True)
            report_undo(chat.screen, preview, verb)
    return key, spared


def _row(turn: TurnInfo) -> str:
    files = count(len(turn.files_changed), "file") if turn.files_changed else ""
    return f"{age(turn.time):<11} {files:<9} {brief(turn.prompt, 200)}"


COMMAND = Command("/rewind", "pick an earlier prompt, and go back to it", run)
