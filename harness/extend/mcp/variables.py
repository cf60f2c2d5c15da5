"""The `${...}` variables that Claude Code, Cursor and VS Code allow in an entry."""

import re
from collections.abc import Mapping
from pathlib import Path

_REFERENCE = re.compile(
    r"\$\{(?:(?:env:)?(?P<name>[A-Za-z_]\w*|/)|input:(?P<input>[^}:]+))"
    r"(?::-(?P<default>[^}]*))?\}"
)


class Variables:
    """Fills in references, and notes in `unset` each one that has no value."""

    def __init__(self, environ: Mapping[str, str], workspace: Path) -> None:
        self._values = {
            **environ,
            "workspaceFolder": str(workspace),
            "workspaceRoot": str(workspace),
            "workspaceFolderBasename": workspace.name,
            "CLAUDE_PROJECT_DIR": str(workspace),
            "userHome": environ.get("HOME") or str(Path.home()),
            "pathSeparator": "/",
            "/": "/",
        }
        self.unset: list[str] = []

    def expand(self, text: str) -> str:
        return _REFERENCE.sub(self._value, text)

    def expand_path(self, text: str) -> str:
        """Also does for a leading `~/` what a shell would have done."""
        if text.startswith("~/"):
            text = "${userHome}" + text.removeprefix("~")
        return self.expand(text)

    def _value(self, reference: re.Match[str]) -> str:
        name = reference["name"] or _input_variable(reference["input"])
        default: str | None = reference["default"]
        if default is not None:
            return self._values.get(name) or default
        if name in self._values:
            return self._values[name]
        self.unset.append(
            f"{name} (for {reference[0]})" if reference["input"] else name
        )
        return reference[0]


def _input_variable(name: str) -> str:
    """The variable that stands in for a value that VS Code would ask for."""
    return "MCP_INPUT_" + re.sub(r"\W", "_", name).upper()
