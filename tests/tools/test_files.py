import codecs
import os
import resource
import signal
import subprocess
import sys
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.tools import splice
from harness.util.encoding import decode
from tests.support.helpers import edit, events_of, of_type, put, read, write

EDITS = {
    "CRLF": (
        b"x = 1\r\ny = 2\r\n",
        "x = 1\ny = 2",
        "x = 1\nz = 0\ny = 2",
        b"x = 1\r\nz = 0\r\ny = 2\r\n",
    ),
    "mixed": (b"a\r\nb\nc\r\nd\n", "a\nb\nc\n", "a\nB\nc\n", b"a\r\nB\nc\r\nd\n"),
    "a new line beside CRLF": (b"a\nb\r\n", "b", "b\nc", b"a\nb\r\nc\r\n"),
    "CR": (b"a\rb\r", "a\nb", "a\nc", b"a\rc\r"),
    "BOM": (b"\xef\xbb\xbfa\n", "a", "b", b"\xef\xbb\xbfb\n"),
    "Latin-1": (b"# caf\xe9\nx = 1\n", "x = 1", "x = 2", b"# caf\xe9\nx = 2\n"),
    "GBK": (
        b"# \xbc\xc6\xca\xfd\nx = 1\n",
        "x = 1",
        "x = 2",
        b"# \xbc\xc6\xca\xfd\nx = 2\n",
    ),
    "UTF-8 with a stray byte": (
        "é 计数\nx\n".encode() + b"\x92",
        "数\nx",
        "数\nü",
        "é 计数\nü\n".encode() + b"\x92",
    ),
    "UTF-16": (
        "é\r\nx\r\n".encode("utf-16"),
        "x",
        "y\nz",
        "é\r\ny\r\nz\r\n".encode("utf-16"),
    ),
    "no final newline": (b"a\nb", "a", "c", b"c\nb"),
    "two final newlines": (b"a\n\n", "a", r"\1", b"\\1\n\n"),
    "odd separators": (
        "a\x0cb\u2028c\n".encode(),
        "b",
        "B",
        "a\x0cB\u2028c\n".encode(),
    ),
}


@pytest.mark.parametrize("case", EDITS)
async def test_an_edit_changes_no_other_byte(case, use, work):
    before, old, new, after = EDITS[case]
    put(work, {"f": before})
    shown, edited = await use(read("f"), edit("f", old, new))
    assert edited["success"] and (work / "f").read_bytes() == after
    assert ("Not UTF-8" in shown["output"]) == (case in ("Latin-1", "GBK", "UTF-16"))


@given(
    st.binary(max_size=60),
    st.binary(max_size=60),
    st.sampled_from([b"", codecs.BOM_UTF8]),
    st.text("abc \n", max_size=9),
)
def test_any_bytes_around_an_edit_stay(head, tail, bom, new):
    head, tail = (
        bom + b"#" + head.replace(b"\0", b"") + b"  ",
        b"  " + tail.replace(b"\0", b""),
    )
    found = decode(head + b"THE_NEEDLE" + tail)
    result = found.encode(splice.replace(found.text, "THE_NEEDLE", new, False)[0])
    assert result.startswith(head) and result.endswith(tail)
    assert (
        result[len(head) : -len(tail)].replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        == new.encode()
    )


@given(st.lists(st.sampled_from(["\n", "\r\n"]), min_size=2, max_size=12), st.data())
def test_lines_inside_old_string_that_do_not_change_keep_their_endings(endings, data):
    at = data.draw(st.integers(0, len(endings) - 1))
    text = "".join(f"<{number}>{ending}" for number, ending in enumerate(endings))
    old = text.replace("\r", "")
    assert splice.replace(text, old, old.replace(f"<{at}>", "new"), False)[
        0
    ] == text.replace(f"<{at}>", "new")


async def test_write_keeps_what_a_file_is(use, work):
    put(work, {"script": b"\xef\xbb\xbfa\r\n", "real": "a", "one": "a"})
    (work / "script").chmod(0o755)
    (work / "link").symlink_to("real")
    (work / "two").hardlink_to(work / "one")
    if os.geteuid() == 0:
        os.chown(work / "script", 1234, 1234)
    owner = (work / "script").stat().st_uid
    await use(
        *(
            call
            for name in ("script", "link", "two")
            for call in (read(name), write(name, "b\n"))
        ),
        write("d/new"),
    )
    assert (work / "script").read_bytes() == b"\xef\xbb\xbfb\r\n" and (
        work / "script"
    ).stat().st_uid == owner
    assert [(work / name).stat().st_mode & 0o777 for name in ("script", "d/new")] == [
        0o755,
        0o644,
    ]
    assert (work / "link").is_symlink() and (work / "real").read_text() == (
        work / "one"
    ).read_text() == "b\n"


async def test_a_file_must_be_read_and_unchanged(make, work):
    put(work, {"f": "a"})
    agent = make(
        [
            edit("f", "a", "b"),
            write("f"),
            read("f"),
            "ok",
            edit("f", "a", "b"),
            write("f"),
            "ok",
        ]
    )
    assert all(
        "have not read it" in each["output"]
        for each in of_type(await events_of(agent), "tool_result")[:2]
    )
    put(work, {"f": "aa"})
    assert all(
        "changed since" in each["output"]
        for each in of_type(await events_of(agent), "tool_result")
    )
    assert (work / "f").read_text() == "aa"


@pytest.mark.parametrize(
    ("old", "new", "hint"),
    [
        ("    return x", "y", "Whitespace differs at line 2"),
        ("x", "x", "are the same"),
        ("x", "y", "(lines 1, 2)"),
        ("def g(x):", "y", "1\tdef f(x):"),
        ("2\t\treturn x", "y", "line numbers"),
        ("nothing alike", "y", "Read the file"),
        ("return", "计数😀", "cannot hold"),
        ("", "y", "is empty"),
    ],
)
async def test_a_failed_edit_says_why(old, new, hint, use, work):
    put(work, {"f": (before := b"def f(x):\n\treturn x\n# d\xe9j\xe0 vu, caf\xe9\n")})
    _, result = await use(read("f"), edit("f", old, new))
    assert (
        hint in result["output"]
        and not result["success"]
        and (work / "f").read_bytes() == before
    )


@pytest.mark.parametrize(
    ("name", "source"), [("a.py", "x = [1]"), ("a.json", "[1]"), ("a.toml", "x = [1]")]
)
async def test_breaking_a_files_syntax_is_reported_once(name, source, use):
    _, broken, again = await use(
        write(name, source), edit(name, "]", ""), edit(name, "1", "2", replace_all=True)
    )
    assert (
        "no longer parses" in broken["output"]
        and f"-{source}" in broken["output"]
        and "parse" not in again["output"]
    )


@pytest.mark.parametrize("linked", [False, True])
def test_a_full_disk_leaves_the_old_content_whole(linked, work):
    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    put(work, {"f": "old"})
    if linked:
        (work / "g").hardlink_to(work / "f")
    code = f"from harness.util import atomic; atomic.write({str(work / 'f')!r}, bytes(5000))"
    assert (
        b"too large"
        in subprocess.run(
            [sys.executable, "-Bc", code], preexec_fn=small_disk, capture_output=True
        ).stderr
    )
    assert (work / "f").read_text() == "old" and len(os.listdir(work)) == 1 + linked


async def test_read_pages_lists_and_suggests(use, work):
    put(
        work,
        {"src/main.py": "".join(f"line {n}\n" for n in range(1, 3001)), "empty": ""},
    )
    results = await use(
        read("src/main.py", offset=5, limit=2),
        read("."),
        read("main.py"),
        read("empty"),
        read("src/main.py", offset=4000),
    )
    page, listing, missing, empty, past = (result["output"] for result in results)
    assert page == "5\tline 5\n6\tline 6\n[More follows. Go on with offset=7.]"
    assert (listing, empty) == ("empty\nsrc/", "[Empty file.]")
    assert "Did you mean src/main.py?" in missing and "3,000 lines" in past


async def test_read_takes_a_slice_of_a_huge_line_in_flat_memory(use, work):
    with (work / "huge").open("wb") as file:
        file.writelines(b"x" * 2**20 for _ in range(60))
    await use(read("."))
    tracemalloc.start()
    (result,) = await use(read("huge"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (
        peak < 10 << 20
        and len(result["output"]) < 3000
        and "cut -c" in result["output"]
    )


async def test_binaries_and_pipes_are_not_opened_as_text(use, work):
    put(work, {"a.png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"})
    os.mkfifo(work / "pipe")
    png, *pipes = await use(
        read("a.png"),
        read("pipe"),
        write("pipe"),
        ("grep", {"pattern": "x", "path": "pipe"}),
    )
    assert png["output"].startswith("Binary, 16 bytes") and all(
        "is a pipe" in each["output"] for each in pipes
    )


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
async def test_a_name_that_is_not_utf8_is_listed_and_the_next_request_is_sent(
    make, client, server, work
):
    from tests.support.server import call

    put(work, {os.fsdecode(b"caf\xe9"): "x"})
    server.replies = [call("glob", pattern="*"), call("bash", command="rm caf*"), "ok"]
    agent = make(client)
    assert (await events_of(agent))[-1]["status"] == "done" and "caf" in server.said(1)
    await agent.undo()
    assert os.listdir(os.fsencode(work)) == [b"caf\xe9"]
