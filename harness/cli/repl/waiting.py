"""The lines that the user has sent and the REPL has not got to yet."""

import asyncio


class Waiting:
    def __init__(self) -> None:
        self._lines: asyncio.Queue[str | None] = asyncio.Queue()

    def __bool__(self) -> bool:
        return not self._lines.empty()

    def put(self, line: str | None) -> None:
        """None is the end of input."""
        self._lines.put_nowait(line)

    async def next(self) -> str | None:
        return await self._lines.get()

    def withdraw(self) -> list[str]:
        """Takes back the lines. An end of input stays."""
        lines = [self._lines.get_nowait() for _ in range(self._lines.qsize())]
        if None in lines:
            self.put(None)
        return [line for line in lines if line]
