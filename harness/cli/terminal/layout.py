"""The parts of the live area, from top to bottom."""

import textwrap
from collections.abc import Callable

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import AnyFormattedText, StyleAndTextTuples
from prompt_toolkit.layout import (
    BufferControl,
    CompletionsMenu,
    ConditionalContainer,
    Dimension,
    FormattedTextControl,
    HSplit,
    Layout,
    Window,
)
from prompt_toolkit.styles import Style
from prompt_toolkit.widgets import SearchToolbar

from harness.cli.terminal.picker import Picker
from harness.cli.terminal.question import Question
from harness.util.text import visible

STYLE = Style.from_dict(
    {
        "prompt": "ansicyan bold",
        "question": "bold",
        "why": "ansiyellow",
        "quiet": "dim",
        "current": "ansicyan bold",
        "completion-menu": "bg:default fg:default",
        "completion-menu.completion.current": "bg:default fg:ansicyan bold noreverse",
        "completion-menu.meta.completion": "bg:default fg:default dim",
        "completion-menu.meta.completion.current": "bg:default fg:default",
        "scrollbar.background": "bg:default",
        "scrollbar.button": "bg:default",
    }
)
MISSED = "That went to your draft. Pause, then press one key."
Content = Callable[[], AnyFormattedText]


def build(
    buffer: Buffer, prompt: Callable[[], str], above: Content, below: Content
) -> Layout:
    def line_prefix(line: int, wrap: int) -> StyleAndTextTuples:
        return [("class:prompt", "  " if line or wrap else prompt())]

    search = SearchToolbar(ignore_case=True)
    editor = Window(
        BufferControl(
            buffer, search_buffer_control=search.control, preview_search=True
        ),
        height=Dimension(min=1, max=12),
        dont_extend_height=True,
        wrap_lines=True,
        get_line_prefix=line_prefix,
    )
    top = Window(FormattedTextControl(above), dont_extend_height=True, wrap_lines=True)
    bottom = Window(FormattedTextControl(below), dont_extend_height=True)
    no_menu = Condition(lambda: buffer.complete_state is None)
    parts = HSplit(
        [
            top,
            editor,
            search,
            CompletionsMenu(max_height=8),
            ConditionalContainer(bottom, no_menu),
        ]
    )
    return Layout(parts, editor)


def question_rows(question: Question, width: int) -> StyleAndTextTuples:
    notes = [("class:why", question.why), ("class:quiet", question.hint)]
    if question.missed:
        notes.append(("class:quiet", MISSED))
    rows: StyleAndTextTuples = [("", "\n")]
    for style, note in notes:
        for line in visible(note).split("\n"):
            rows += [(style, row + "\n") for row in textwrap.wrap(line, width)]
    return [*rows, ("class:question", visible(question.text))]


def picker_rows(picker: Picker, height: int, width: int) -> StyleAndTextTuples:
    rows: StyleAndTextTuples = []
    shown = picker.window(height)
    for index in shown:
        row = picker.rows[index]
        if picker.several:
            row = ("[x] " if index in picker.marked else "[ ] ") + row
        if len(row) > width - 2:
            row = row[: width - 3] + "…"
        if index == picker.current:
            rows.append(("class:current", f"› {row}\n"))
        else:
            rows.append(("", f"  {row}\n"))
    keys = "Space marks · Enter goes on" if picker.several else "Enter takes it"
    footer = f"↑↓ move · {keys} · Esc goes back"
    if len(shown) < len(picker.rows):
        footer = f"{len(shown)} of {len(picker.rows):,} · {footer}"
    return [*rows, ("class:quiet", footer)]
