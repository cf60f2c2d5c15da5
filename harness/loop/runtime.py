"""The parts that a turn works with. They outlive it, and replay swaps some for recorded ones."""

from collections import deque
from dataclasses import dataclass, field, replace

from harness.config.settings import Mode, Settings
from harness.llm.entries import Json
from harness.loop.gate import Gate
from harness.loop.window import Window
from harness.loop.workbench import Workbench
from harness.tools.fetching import fetch
from harness.tools.finding import glob
from harness.tools.planning import write_plan
from harness.tools.reading import read
from harness.tools.registry import Tool
from harness.tools.searching import grep
from harness.tools.shell import bash
from harness.tools.writing import edit, write

STANDARD = (read, write, edit, grep, glob, bash, fetch)
PLANNING = (read, grep, glob, fetch, write_plan)


@dataclass
class Runtime:
    bench: Workbench
    gate: Gate
    window: Window
    settings: Settings  # this turn's
    tools: dict[str, Tool] = field(default_factory=dict)
    steering: deque[str] = field(default_factory=deque)

    def adopt(self, settings: Settings, brief: Json, tools: tuple[Tool, ...]) -> None:
        """Takes on the settings, as changed by a turn's `brief`: that it only plans, or a plan's files and check."""
        if brief.get("planning"):
            settings, tools = (
                replace(settings, mode=Mode.READ, check=None, scope=()),
                PLANNING,
            )
        elif scope := tuple(brief.get("scope", ())):
            allow = settings.allow + tuple(f"edit({each})" for each in scope)
            checks = [each for each in (brief["check"], settings.check) if each]
            check = " && ".join(
                f"({each}\n)" if len(checks) > 1 else each for each in checks
            )
            settings = replace(settings, scope=scope, allow=allow, check=check or None)
        self.settings, self.tools = settings, {tool.name: tool for tool in tools}
        names = ("mode", "network", "scope", "fetch_hosts", "allow", "deny")
        self.bench.policy = replace(
            self.bench.policy, **{name: getattr(settings, name) for name in names}
        )
