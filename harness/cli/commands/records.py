"""The commands that work on recorded sessions and need no model."""

import asyncio
import json
import sys
import time
from argparse import Namespace
from pathlib import Path

from harness.core.errors import UndoError
from harness.llm.entries import Json
from harness.session import catalog, journal
from harness.session.catalog import Listing
from harness.util.text import brief, clip, count, some, visible


def run(args: Namespace, state: Path, workspace: Path, flags: Json) -> int:
    id = args.text or args.resume
    if args.command == "sessions":
        _sessions(catalog.sessions(state, workspace), args.json)
    elif args.command == "show":
        _show(catalog.find(state, workspace, id).path, args.json)
    elif args.command == "replay":
        return _replay(id, state, workspace, flags)
    else:
        redo = args.command == "redo"
        _move(
            catalog.find(state, workspace, id)
            if id
            else _last_moved(state, workspace, redo),
            state,
            redo,
        )
    return 0


def row(listing: Listing) -> str:
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(listing.updated))
    return visible(
        f"{listing.id}  {when}  {'(script) ' * (listing.origin == 'api')}{listing.title}"
    )


def _sessions(listings: list[Listing], as_json: bool) -> None:
    if as_json:
        print(json.dumps([each._asdict() for each in listings], default=str, indent=1))
    else:
        print(
            "\n".join(map(row, listings))
            or "There is no session in this workspace yet."
        )


def _show(path: Path, as_json: bool) -> None:
    from harness.session.session import view

    records = journal.read(path)
    view(path, records)  # names any damage
    for record in records:
        if text := json.dumps(record) if as_json else visible(_readable(record)):
            print(text)


def _readable(record: Json) -> str:
    match record["type"]:
        case "session":
            return f"Session {record['id']} in {record['workspace']}"
        case "turn":
            return f"\n> {record['prompt']}"
        case "steer" | "note":
            return (
                f"{'»' if record['type'] == 'steer' else '[harness]'} {record['text']}"
            )
        case "reply":
            calls = (
                f"[{c['name']}] {brief(json.dumps(c['params'], ensure_ascii=False), 300)}"
                for c in record["reply"]["calls"]
            )
            return "\n".join(filter(None, [record["reply"]["text"].strip(), *calls]))
        case "result":
            output = clip(record["output"], 800).replace("\n", "\n    ")
            return (
                f"    {record['error']}: {output}"
                if record["error"]
                else f"    {output}"
            )
        case "changes" if record["files"]:
            return f"    [changed: {some(list(record['files']))}]"
        case "check":
            return f"[check {'passed' if record['passed'] else 'failed'}] {record['command']}"
        case "end":
            return f"— {record['status']}"
        case "compaction" | "undo" | "redo":
            return f"[{record['type']}]"
    return ""


def _replay(id: str | None, state: Path, workspace: Path, flags: Json) -> int:
    from harness.features.replay import replay_session

    options = {name: flags[name] for name in ("mode", "scope", "network", "max_steps")}
    result = asyncio.run(
        replay_session(id, workspace=workspace, state_dir=state, **options)
    )
    tally = f"{count(result.steps, 'step')} and {count(result.decisions, 'decision')}"
    print(
        f"The same: {tally}."
        if result.same
        else visible(f"Diverged after {tally}. {result.divergence}")
    )
    return 0 if result.same else 1


def _last_moved(state: Path, workspace: Path, redo: bool) -> Listing:
    """The session with the workspace's latest turn, or for a redo its latest undo."""
    from harness.session.session import view

    best: tuple[float, Listing] | None = None
    prompted = 0.0  # a later prompt ends redo, in whichever session it was given
    for listing in catalog.own_sessions(state, workspace):
        if best and listing.updated + 1 < best[0]:
            break
        history = view(listing.path, journal.read(listing.path))
        prompted = max(
            [
                prompted,
                *(turn.run.get("time", 0) for turn in history.turns + history.undone),
            ]
        )
        for turn in (history.undone if redo else history.turns)[-1:]:
            when = turn.undone_at if redo else turn.run.get("time", 0)
            best = (when, listing) if not best or when > best[0] else best
    if not best or (redo and best[0] < prompted):
        raise UndoError(
            f"There is nothing to {'redo' if redo else 'undo'} in {workspace}."
        )
    return best[1]


def _move(listing: Listing, state: Path, redo: bool) -> None:
    from harness.cli.render.screen import Screen
    from harness.cli.render.trace import report_undo
    from harness.session.session import Session, configured_wall

    session = Session(
        configured_wall(listing.workspace, state), "cli", str, listing.path
    )
    try:
        result = session.redo() if redo else session.undo()
    finally:
        session.close()
    report_undo(
        Screen.of(sys.stdout),
        result,
        f"{'Redid' if redo else 'Undid'} {brief(result.prompt, 40)!r}. Restored",
    )
