"""Ways of timing a process."""

import os
import statistics
import subprocess
import time
from typing import NamedTuple

import pexpect


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float
    output: str


def cost(argv, **options):
    began = time.perf_counter()
    pipes = {
        "stdin": subprocess.DEVNULL,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.DEVNULL,
    }
    with subprocess.Popen(argv, **pipes, **options) as child:
        output = child.stdout.read().decode()
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, argv
    return Cost(
        time.perf_counter() - began,
        usage.ru_utime + usage.ru_stime,
        usage.ru_maxrss / 1024,
        output,
    )


def in_turn(rounds, **contenders):
    """The median of each contender's figure. They take turns, so that drift hits all alike."""
    figures = [
        {name: measure() for name, measure in contenders.items()} for _ in range(rounds)
    ]
    return {
        name: statistics.median(each[name] for each in figures) for name in contenders
    }


def pty(argv):
    child = pexpect.spawn(
        argv[0],
        argv[1:],
        dimensions=(30, 100),
        env=os.environ | {"TERM": "xterm-256color"},
        timeout=90,
        maxread=65536,
    )
    child.delaybeforesend = child.delayafterread = None
    return child


def until(child, text):
    child.expect_exact(text.encode(), searchwindowsize=70_000)
    return time.perf_counter()


def report(label, figures, unit, scale=1):
    """Prints our figure, then each other with the ratio of ours to it."""
    ours = figures["ours"]
    others = (
        f"{name} {value * scale:.1f} ({ours / value:.2f}x)"
        for name, value in figures.items()
        if name != "ours"
    )
    print(f"{label:<44}{ours * scale:>8.1f} {unit:<4} {', '.join(others)}", flush=True)
