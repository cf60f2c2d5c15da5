"""`mini-harness restore PATH`: gives one file a version that undo has kept."""

import asyncio
import time
from argparse import Namespace

from harness.cli.launch import path_from, setup_from
from harness.core.changes import Version
from harness.core.errors import ConfigError, UndoError
from harness.features import take_back
from harness.util.text import visible


def run(args: Namespace) -> int:
    if args.version is not None and not args.version.isdecimal():
        raise ConfigError("--version takes a number from `restore PATH --list`.")
    print(visible(asyncio.run(_restore(args))))
    return 0


async def _restore(args: Namespace) -> str:
    setup = setup_from(args)
    path = path_from(args.text, setup)
    async with take_back.without_model(setup) as agent:
        if not args.list:
            version = await agent.restore(
                path, int(args.version) if args.version else None
            )
            return f"Restored {args.text} to the version of {_when(version)}."
        versions = await agent.versions(path)
    if not versions:
        raise UndoError(f"No version of {args.text} is kept.")
    return "\n".join(map(_row, versions))


def _when(version: Version) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(version.time))


def _row(version: Version) -> str:
    mark = "  (current)" if version.current else ""
    return f"{version.number:>3}  {_when(version)}  {version.size:,} bytes{mark}"
