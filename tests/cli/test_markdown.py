import io

from hypothesis import given
from hypothesis import strategies as st

from harness.cli.render.highlight import Highlighter
from harness.cli.render.markdown import MarkdownStream
from harness.cli.render.screen import Screen

SOURCE = (
    "# Title\n\n\nSee **this**, `__init__.py` and [docs](http://a.test).\n1. "
    "one\n   ```make\n   all:\n   \techo [b]\n   ```\n> said\n\n| a | b |\n|---|---|\n| 1 | 2 |"
)


def render(pieces):
    out = io.StringIO()
    stream = MarkdownStream(Screen.of(out))
    for piece in pieces:
        stream.feed(piece)
        assert sum(len(row) for row in stream.tail()) < 1000
    stream.finish()
    return out.getvalue()


@given(st.integers(1, 40))
def test_the_result_does_not_depend_on_the_chunks_and_code_is_exact(size):
    lines = render(SOURCE[at : at + size] for at in range(0, len(SOURCE), size)).split(
        "\n"
    )[1:]
    assert lines[:7] == [
        "Title",
        "",
        "See this, __init__.py and docs (http://a.test).",
        "1. one",
        "all:",
        "\techo [b]",
        "│ said",
    ]
    assert [line.split() for line in lines[8:11:2]] == [["a", "b"], ["1", "2"]]


@given(st.lists(st.text(alphabet="`*_[]()|-#> \n\ta\\~\x1b"), max_size=8))
def test_any_markup_renders_without_escapes(pieces):
    assert "\x1b" not in render(pieces)


def test_an_endless_paragraph_keeps_every_word():
    assert render(["word, "] * 2000).split() == ["word,"] * 2000


def test_a_string_stays_highlighted_across_batches():
    highlighter = Highlighter("python")
    rows = [highlighter.rows([line])[0] for line in ('x = """', "if", '"""', "if")]
    assert [str(row.spans[0].style) for row in rows[1::2]] == ["green", "magenta"]


def test_globs_and_regexes_in_prose_keep_their_characters():
    line = r"src/**/*.py and **/*.js, *.md or *.txt, \d+\.\* in C:\Users\_x"
    assert render([line, " **bold**. *it*"]).strip() == line + " bold. it"


def test_sums_indexing_and_code_keep_their_characters():
    plain = "So 2*3*4 and x**2 + y**2; call on[name](event).\n\n    # note *a* b\n"
    assert render([plain]) == "\n" + plain
    listed = "- a\n    - **b**\n1. ```sh\n   echo *a* # b\n   ```\n这是**重点**了"
    assert render([listed]).split("\n")[1:-1] == [
        "• a",
        "    • b",
        "1. ",
        "echo *a* # b",
        "这是重点了",
    ]


def test_emphasis_links_and_bullets_beside_words_still_render():
    source = "the **API**s, **re**run, 见README[文档](http://a.test/a*b*c)\n    - **a**"
    assert render([source]).split("\n")[1:-1] == [
        "the APIs, rerun, 见README文档 (http://a.test/a*b*c)",
        "    • a",
    ]
