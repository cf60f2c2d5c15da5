"""The shell's own words for jobs: `jobs`, `kill %1` and `wait %1`.

A job's process may be in an earlier sandbox, out of any command's reach, so the harness acts
for it. At a command's start its own shell has no jobs yet, so `%1` can mean only ours.
"""

import re
from dataclasses import dataclass

from harness.tools.command.jobs import Jobs
from harness.util.threads import abandonable

_LEADING = re.compile(
    r"""\s*(?:
        (?P<verb>kill(?:[ ]+-s[ ]+\w+|[ ]+-\w+)?|wait)(?P<ids>(?:[ ]+%\d{1,9})+)
        |jobs(?:[ ]+-l)?
    )(?=[ ]*(?:$|[;\n]|&&|\|\||\d?>))""",
    re.VERBOSE,
)
_ENDING_SIGNAL = re.compile(r"(?i)kill( +-(s +)?(SIG)?(TERM|KILL|INT|15|9|2))?")


@dataclass(frozen=True)
class Control:
    verb: str  # "jobs", "kill" or "wait"
    ids: tuple[int, ...]
    rest: str  # what follows in the command, such as "&& make"


@dataclass(frozen=True)
class Answer:
    text: str
    status: int | None  # None if the wait ran out


def parse(command: str) -> Control | None:
    found = _LEADING.match(command)
    if not found:
        return None
    verb = found["verb"] or "jobs"
    if verb.startswith("kill") and not _ENDING_SIGNAL.fullmatch(verb):
        return None
    ids = tuple(map(int, re.findall(r"\d+", found["ids"] or "")))
    return Control(verb.split()[0], ids, command[found.end() :])


async def carry_out(control: Control, jobs: Jobs, timeout: float) -> Answer:
    if control.verb == "jobs":
        rows = [
            f"{jobs.watcher(job.id).headline()} Log: {job.log}" for job in jobs.all()
        ]
        return Answer("\n".join(rows) or "There are no jobs.", 0)
    watchers = [jobs.watcher(id) for id in control.ids]
    status: int | None = 0
    for watcher in watchers:
        if control.verb == "kill":
            await abandonable(watcher.stop)
        elif await jobs.wait(watcher.id, timeout / len(watchers)):
            status = watcher.job.exit_status or 0
        else:
            status = None
            break
    for watcher in watchers:
        if watcher.finished.is_set():
            watcher.is_news = False  # this answer is its news
    return Answer("\n".join(watcher.report() for watcher in watchers), status)
