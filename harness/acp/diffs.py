"""One file's unified diff as editors want it: each hunk's text before and after."""

import re
from dataclasses import dataclass, field

_HEADER = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")
_NO_NEWLINE = "\\ No newline at end of file"


@dataclass
class Hunk:
    from_nothing: bool  # the file was missing or empty
    start: int  # in the new file
    rows: list[str] = field(default_factory=list)  # each with its sign and ending

    @property
    def before(self) -> str | None:
        return None if self.from_nothing else self._side("-")

    @property
    def after(self) -> str:
        return self._side("+")

    @property
    def first_change(self) -> int:
        """Its line in the new file."""
        changed = (at for at, row in enumerate(self.rows) if not row.startswith(" "))
        return max(1, self.start + next(changed, 0))

    def _side(self, sign: str) -> str:
        return "".join(row[1:] for row in self.rows if row.startswith((" ", sign)))


@dataclass
class FileDiff:
    hunks: list[Hunk] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)  # such as that it is incomplete


def parse(unified: str) -> FileDiff:
    diff = FileDiff()
    for row in unified.split("\n"):
        if header := _HEADER.match(row):
            diff.hunks.append(Hunk(header[1] == "0", int(header[2])))
        elif not diff.hunks:
            continue
        elif row == _NO_NEWLINE:
            rows = diff.hunks[-1].rows
            rows[-1] = rows[-1].removesuffix("\n")
        elif row.startswith("\\ "):
            diff.remarks.append(row[2:])
        else:
            diff.hunks[-1].rows.append(f"{row}\n")
    return diff
