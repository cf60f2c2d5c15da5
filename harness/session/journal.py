"""The append-only JSONL file of a session. docs/sessions.md gives the format."""

import fcntl
import json
import os
from contextlib import suppress
from pathlib import Path

from harness.core.errors import SessionError
from harness.llm.entries import Json

VERSION = 1


def parse(path: Path, data: bytes) -> tuple[list[Json], int]:
    """The records, and how many bytes hold them. Only the last line may be torn."""
    records: list[Json] = []
    *lines, last = data.split(b"\n")
    for number, line in enumerate([*lines, last], 1):
        try:
            record = json.loads(line)
            if not isinstance(record["type"], str):
                raise TypeError
        except (ValueError, TypeError, KeyError):
            if number > len(lines):
                return records, len(data) - len(last)
            raise damaged(path, number) from None
        if number == 1:
            if record["type"] != "session" or not isinstance(
                record.get("version"), int
            ):
                raise damaged(path, number)
            if record["version"] > VERSION:
                raise SessionError(
                    f"{path} has format version {record['version']}, and this mini-harness reads up to "
                    f"version {VERSION}. Upgrade mini-harness to open it."
                )
        records.append(record)
    return records, len(data)


def damaged(path: Path, line: int) -> SessionError:
    return SessionError(
        f"{path} is damaged at line {line}. Mend that line, or cut the file before it."
    )


def read(path: Path) -> list[Json]:
    """The records as they stand, without becoming the writer."""
    try:
        return parse(path, path.read_bytes())[0]
    except OSError as error:
        raise SessionError(f"{path} cannot be read: {error.strerror}.") from None


class Journal:
    """The one writer of a file. Its lock ends with the process, however that ends."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.torn = False
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        self._size = 0
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise SessionError(
                f"Session {path.stem} is in use by another process. End that one first."
            ) from None

    def load(self) -> list[Json]:
        """Reads the records, and readies the file so that the next one starts on a line of its own."""
        data = self.path.read_bytes()
        records, self._size = parse(self.path, data)
        self.torn = self._size < len(data)
        if self.torn:
            os.ftruncate(self._descriptor, self._size)
        elif data and not data.endswith(b"\n"):
            self.append("")
        return records

    def append(self, line: str) -> None:
        """Adds one line, whole or not at all."""
        data = (line + "\n").encode()
        try:
            written = 0
            while written < len(data):
                written += os.write(self._descriptor, data[written:])
        except OSError as error:
            with suppress(OSError):
                os.ftruncate(self._descriptor, self._size)
            raise self._unwritable(error) from None
        self._size += len(data)

    def sync(self) -> None:
        """Makes what was appended survive a power cut too."""
        try:
            os.fsync(self._descriptor)
        except OSError as error:
            raise self._unwritable(error) from None

    def _unwritable(self, error: OSError) -> SessionError:
        return SessionError(
            f"The journal {self.path} cannot be written ({error.strerror}). Free some space, then continue."
        )

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1
