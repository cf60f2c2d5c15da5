"""Plan, then execute: the two kinds of turn, and the rule that only a person approves a plan."""

import json
import os
from collections.abc import AsyncGenerator
from pathlib import Path

from harness.agent import Agent
from harness.config import planfile
from harness.config.planfile import Plan
from harness.core.errors import ConfigError
from harness.core.events import Event
from harness.safety.policy import matches
from harness.session import catalog, journal
from harness.session.history import History, Turn
from harness.session.session import configured_wall, settle_crashed, view
from harness.util import atomic
from harness.util.encoding import Text, decode
from harness.util.workspace import relative, spellings, within

MAX_BYTES = 1 << 20
PLAN = (
    "Plan this task, but do not carry it out. Read the files that it concerns, "
    "then call write_plan once.\n\nTask: {task}"
)
EXECUTE = "Carry out this approved plan. Change only the files that it lists.\n\n{body}"


def draft(agent: Agent, task: str) -> AsyncGenerator[Event, None]:
    return agent.run(PLAN.format(task=task), brief={"planning": True})


def _read(path: Path) -> Text:
    if not path.exists():
        raise ConfigError(f"There is no plan at {path}.")
    if (
        not path.is_file()
        or path.stat().st_size > MAX_BYTES
        or not (found := decode(path.read_bytes()))
    ):
        raise ConfigError(
            f"{path} is not a plan: expected a text file of up to {MAX_BYTES >> 20} MB."
        )
    return found


def load(path: Path, workspace: Path, state: Path) -> Plan:
    """The plan as it stands now. Refuses one that a tool call had a hand in."""
    path = path.resolve()
    text = _read(path).text.replace("\r\n", "\n").replace("\r", "\n")
    if not path.is_relative_to(workspace):
        raise ConfigError(
            f"{path} is outside the workspace, where the harness cannot tell who changed it. Move it inside."
        )
    if session := _tamperer(relative(path, workspace), workspace, state):
        raise ConfigError(
            f"{path.name} was changed by a tool call in session {session}, so it cannot be executed. "
            "Undo that turn, or review the plan and save it under a new name."
        )
    try:
        return planfile.parse(text)
    except ConfigError as error:
        raise ConfigError(f"{path.name} cannot be executed: {error}.") from None


def _tamperer(name: str, workspace: Path, state: Path) -> str:
    """The session in which a tool call made a change to this plan that still stands, if any."""
    settle_crashed(configured_wall(str(workspace), state))
    for listing in catalog.sessions(state, workspace):
        data = listing.path.read_bytes()
        if json.dumps(name).encode() + b":" in data:
            records = journal.parse(listing.path, data)[0]
            view(listing.path, records)  # names any damage
            history, stuck = History(), False
            for record in records:
                if record["type"] == "undo" and _changed(history.turns[-1], name):
                    stuck |= (
                        name not in record["files"] or name in history.turns[-1].shared
                    )
                history.apply(record)
            if stuck or any(_changed(turn, name) for turn in history.turns):
                return listing.id
    return ""


def _changed(turn: Turn, name: str) -> bool:
    return name in turn.changes and not turn.brief.get("planning")


def approve(path: Path) -> None:
    """Sets `approved: yes`. Only a front end calls this, after a person said so."""
    found = _read(path)
    text, changed = planfile.APPROVED.subn(r"\1 yes", found.text, count=1)
    if not changed:
        raise ConfigError(
            f"{path.name} has no `approved` line. Add `approved: yes` to its front matter."
        )
    atomic.write(str(path.resolve()), found.encode(text))


def require_approval(plan: Plan) -> None:
    if not plan.approved:
        raise ConfigError(
            "The plan is not approved. Read it, then set `approved: yes` in its front matter."
        )


def terms(plan: Plan) -> str:
    """What approving this plan allows."""
    return f"May change: {', '.join(plan.files)}\nVerify: {plan.verify or 'nothing'}"


def execute(agent: Agent, plan: Plan) -> AsyncGenerator[Event, None]:
    from wcmatch.glob import escape

    require_approval(plan)
    root = str(agent.workspace)
    paths = [spellings(root, file)[0] for file in plan.files]
    if outside := [path for path in paths if not within(path, root)]:
        raise ConfigError(
            f"The plan lists {outside[0]}, which is outside the workspace."
        )
    if beyond := [
        path
        for path in paths
        if agent.settings.scope and not matches(path, agent.settings.scope, root)
    ]:
        raise ConfigError(
            f"The plan lists {relative(beyond[0], root)}, which is outside --scope."
        )
    scope = [escape(os.path.relpath(path, root)) for path in paths]
    return agent.run(
        EXECUTE.format(body=plan.body), brief={"scope": scope, "check": plan.verify}
    )
