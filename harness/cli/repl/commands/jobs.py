"""/jobs lists the background jobs, shows one's output, or stops them."""

import time

from harness.cli.render.calls import PAGER_HINT, output_lines
from harness.cli.render.figures import seconds
from harness.cli.render.screen import styled
from harness.cli.repl.chat import Chat
from harness.cli.repl.slash import Command
from harness.core.errors import ConfigError
from harness.core.jobs import Job
from harness.util.text import brief
from harness.util.threads import abandonable

USAGE = "/jobs N shows a job's output; /jobs stop N, or /jobs stop all, stops it."
TAIL_ROWS = 20


async def run(chat: Chat, argument: str) -> None:
    running = [job for job in chat.agent.jobs if job.running]
    match argument.lower().split():
        case []:
            _list(chat)
        case ["stop" | "kill", "all"]:
            await _stop(chat, running)
        case ["stop" | "kill"] if len(running) == 1:
            await _stop(chat, running)
        case ["stop" | "kill", number]:
            await _stop(chat, [_find(chat, number)])
        case [number] | ["show", number]:
            _show(chat, _find(chat, number))
        case _:
            raise ConfigError(USAGE)


def _find(chat: Chat, number: str) -> Job:
    if not number.isdecimal():
        raise ConfigError(USAGE)
    for job in chat.agent.jobs:
        if str(job.id) == number:
            return job
    raise ConfigError(f"There is no job {number}. /jobs lists them.")


def _list(chat: Chat) -> None:
    jobs = chat.agent.jobs
    for job in jobs:
        _print_row(chat, job)
    chat.screen.say(USAGE if jobs else "There are no jobs.", "dim")


def _print_row(chat: Chat, job: Job) -> None:
    if job.running:
        age = seconds(round((time.time() - job.started) * 1000))
        state = styled(f"running {age}".ljust(16), "green")
    elif job.exit_status is None:
        state = styled("stopped".ljust(16), "dim")
    else:
        style = "red" if job.exit_status else "dim"
        state = styled(f"exit {job.exit_status}".ljust(16), style)
    row = styled(f"{job.id:>3}  ") + state + styled(f" {brief(job.command, 200)}")
    chat.screen.print(chat.screen.fit(row))


def _show(chat: Chat, job: Job) -> None:
    output = chat.agent.job_output(job.id)
    chat.view.details.keep(job.command, output)
    _print_row(chat, job)
    lines = output_lines(output)
    if len(lines) > TAIL_ROWS:
        lines = [f"…{PAGER_HINT}", *lines[-TAIL_ROWS:]]
    for line in lines:
        chat.screen.print(chat.screen.fit(styled("  │ ", "dim") + styled(line)))
    chat.screen.print(styled(f"  └ {job.log}", "dim"))


async def _stop(chat: Chat, jobs: list[Job]) -> None:
    running = [job for job in jobs if job.running]
    if not running:
        chat.screen.say("Nothing was running.")
    for job in running:
        await abandonable(chat.agent.stop_job, job.id)
        chat.screen.say(f"Stopped job {job.id}: {brief(job.command, 200)}")


COMMAND = Command("/jobs [N|stop N]", "list, show and stop jobs", run, at_once=True)
