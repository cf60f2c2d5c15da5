"""The sandbox for commands that only look. Every target is a scratch file or socket."""

import os
import socket
import sys

import pytest

from harness.core.errors import ToolError
from harness.sandbox.confinement import Confinement
from tests.support.helpers import commit_all, picture, put

READ_ONLY = Confinement("read_only")
CHANGES = """
sed -i s/a/b/ a; sed -n 'w new' a; sort -o a a; git diff --output=new; find . -name a -delete
: > a; rm a; mv a b; mkdir d; ln a hard; ln -s a soft; mkfifo fifo; chmod 777 a; chattr +d a
touch a; touch ../beside ~/new ~/.cache/new; git commit --allow-empty -m x; git gc
{python} -c 'import os; os.setxattr("a", "user.x", b"1")'
{python} -c 'import os; os.fchmod(os.open("a", os.O_RDONLY), 0o777)'
{python} -c 'import os; os.chown("a", os.getuid(), os.getgid())'
{python} -c 'import os; os.truncate("a", 0)'
echo finished
"""


def change_times(*folders):
    return {
        path: path.lstat().st_ctime_ns
        for folder in folders
        for path in (folder, *folder.rglob("*"))
    }


def python(code):
    return f'{sys.executable} -c "import socket; from socket import *; {code}"'


async def test_nothing_changes_whatever_the_command(bench, backend, work, home):
    put(work, {"a": "a\n"})
    put(home, {".cache/old": ""})
    commit_all(work)
    shell = bench(backend)
    await shell.run("true", READ_ONLY)
    before = change_times(work.parent, home), picture(work)
    ran = await shell.run(CHANGES.format(python=sys.executable), READ_ONLY)
    assert ran.printed.endswith("finished\n")
    assert (change_times(work.parent, home), picture(work)) == before


async def test_looking_works(bench, backend, work):
    put(work, {"a": "old\n"})
    commit_all(work)
    put(work, {"a": "new\n"})
    script = """set -e; git status --short; git log; git diff; git blame a; ls -l; whoami
    grep -r new .; diff <(cat a) a; cat <<< text > /dev/null; sort a > "$TMPDIR/sorted"
    """
    ran = await bench(backend).run(script, READ_ONLY)
    assert ran.status == 0, ran.printed


@pytest.mark.parametrize(
    ("family", "kind", "client"),
    [
        ("AF_INET", "SOCK_STREAM", "socket(AF_INET).connect({})"),
        ("AF_INET", "SOCK_DGRAM", "socket(AF_INET, SOCK_DGRAM).sendto(b'x', {})"),
        ("AF_UNIX", "SOCK_STREAM", "socket(AF_UNIX).connect({})"),
        ("AF_UNIX", "SOCK_DGRAM", "socketpair(type=SOCK_DGRAM)[0].sendto(b'x', {})"),
    ],
)
async def test_no_socket_can_be_reached(bench, backend, home, family, kind, client):
    if sys.platform != "linux" and "socketpair" in client:
        pytest.skip("only Linux lets a connected pair send elsewhere")
    shell = bench(backend)
    with socket.socket(getattr(socket, family), getattr(socket, kind)) as service:
        service.bind(("127.0.0.1", 0) if family == "AF_INET" else str(home / "socket"))
        if kind == "SOCK_STREAM":
            service.listen()
        command = python(client.format(repr(service.getsockname())))
        assert (await shell.run(command, Confinement("none"))).status == 0
        assert (await shell.run(command, READ_ONLY)).status == 1


async def test_a_named_pipe_takes_no_writes(bench, backend, work):
    os.mkfifo(work / "pipe")
    reader = os.open(work / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    await bench(backend).run("echo order > pipe", READ_ONLY)
    received = os.read(reader, 100)
    os.close(reader)
    assert received == b""


async def test_credentials_stay_hidden(bench, backend, home):
    put(home, {".netrc": "PRIVATE"})
    assert (
        "PRIVATE" not in (await bench(backend).run("cat ~/.netrc", READ_ONLY)).printed
    )


async def test_with_no_sandbox_it_is_refused_rather_than_run_freely(bench, work):
    with pytest.raises(ToolError, match="Not run"):
        await bench("off").run("touch a", READ_ONLY)
    assert not (work / "a").exists()
