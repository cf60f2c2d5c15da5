"""The usual terminal: a small prompt_toolkit application that stays below the scrollback.

It runs for the whole session, so the terminal never leaves raw mode and Ctrl+C is always a key.
"""

import asyncio
import os
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from prompt_toolkit import ANSI, Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import Completer
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, is_done, is_searching
from prompt_toolkit.history import FileHistory
from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.key_binding import KeyBindings, KeyPress, KeyPressEvent
from prompt_toolkit.keys import Keys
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
from prompt_toolkit.layout.containers import AnyContainer
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.styles import Style
from prompt_toolkit.widgets import SearchToolbar

from harness.cli.terminal.base import Hooks, Terminal
from harness.cli.terminal.reflow import FoldAwareRenderer

FRAME = 1 / 30
STYLE = {
    "prompt": "ansicyan bold",
    "question": "bold",
    "status": "dim",
    "completion-menu": "bg:default fg:default",
    "completion-menu.completion.current": "bg:default fg:default reverse",
    "completion-menu.meta.completion": "bg:default fg:default dim",
    "completion-menu.meta.completion.current": "bg:default fg:default",
    "scrollbar.background": "bg:default",
    "scrollbar.button": "bg:default",
}


class _History(FileHistory):
    def __init__(self, path: Path, mask: Callable[[str], str]) -> None:
        super().__init__(path)
        self._mask = mask

    def store_string(self, string: str) -> None:
        with suppress(OSError, UnicodeError):
            Path(os.fsdecode(self.filename)).touch(mode=0o600)
            super().store_string(self._mask(string))


class _Input(Vt100Input):
    """Sees keys before they are handled."""

    def __init__(self, edited: Callable[[], None]) -> None:
        super().__init__(sys.stdin)
        self._edited = edited
        self.early = True

    def read_keys(self) -> list[KeyPress]:
        keys = super().read_keys()
        if (
            self.early
        ):  # typed before raw mode, when the terminal turned Enter into a line feed
            keys = [
                KeyPress(Keys.Enter, "\r") if press.key == Keys.ControlJ else press
                for press in keys
            ]
        commands = (Keys.Enter, Keys.ControlC, Keys.ControlD, Keys.Escape)
        if any(
            isinstance(press.key, Keys) and press.key not in commands for press in keys
        ):
            self._edited()
        return keys


class InlineTerminal(Terminal):
    def __init__(self, hooks: Hooks, history: Path, completer: Completer) -> None:
        super().__init__(hooks)
        self._pending: list[str] = []
        self._timer: asyncio.TimerHandle | None = None
        self._buffer = Buffer(
            history=_History(history, hooks.mask),
            completer=completer,
            complete_while_typing=True,
            multiline=True,
            tempfile_suffix=".md",
        )
        self._buffer.on_text_insert += self._note_typing
        self._input = _Input(self.edited)
        self._live: list[str] = []
        self._live_frame = -1
        self._output = Vt100_Output.from_pty(sys.stdout, term=os.environ.get("TERM"))
        self._output.enable_cpr = False  # nothing here needs the cursor's row, and replies could pass for keys
        self._app: Application[None] = Application(
            self._layout(),
            Style.from_dict(STYLE),
            key_bindings=self._bindings(),
            input=self._input,
            output=self._output,
            color_depth=ColorDepth.from_env(),
            erase_when_done=True,
            min_redraw_interval=FRAME / 2,
        )
        self._app.renderer = FoldAwareRenderer(self._app.renderer.style, self._output)
        self._app.ttimeoutlen = 0.03

    def _note_typing(self, buffer: Buffer) -> None:
        self.typed_at = time.monotonic()

    def _layout(self) -> Layout:
        def text(
            content: Callable[[], ANSI | str],
            shown: Callable[[], object],
            style: str = "",
        ) -> ConditionalContainer:
            window = Window(
                FormattedTextControl(content),
                dont_extend_height=True,
                wrap_lines=True,
                style=style,
            )
            return ConditionalContainer(
                window, Condition(lambda: bool(shown())) & ~is_done
            )

        search = SearchToolbar(ignore_case=True)
        editor = Window(
            BufferControl(
                self._buffer, search_buffer_control=search.control, preview_search=True
            ),
            height=Dimension(min=1, max=12),
            dont_extend_height=True,
            wrap_lines=True,
            get_line_prefix=lambda line, wrap: [
                ("class:prompt", "  " if line or wrap else self.prompt)
            ],
        )
        rows: list[AnyContainer] = [
            text(lambda: ANSI("\n".join(self._live)), self._update_live),
            text(
                lambda: "Pause, then press one key.",
                lambda: self.question and self.question.missed,
                "class:status",
            ),
            text(
                lambda: self.question.text if self.question else "",
                lambda: self.question,
                "class:question",
            ),
            editor,
            search,
            CompletionsMenu(max_height=8),
            text(
                lambda: self.hooks.status(self._output.get_size().columns - 1),
                lambda: True,
                "class:status",
            ),
        ]
        return Layout(HSplit(rows), editor)

    def _update_live(self) -> list[str]:
        if self._live_frame != self._app.render_counter:
            self._live_frame, most = (
                self._app.render_counter,
                max(1, self._output.get_size().rows - 6),
            )
            if (
                not self._pending
            ):  # or the tail would show ahead of lines that are still to be printed
                self._live = (
                    [] if self.question or self.asking else self.hooks.live()[-most:]
                )
        return self._live

    def _bindings(self) -> KeyBindings:
        keys, buffer = KeyBindings(), self._buffer
        editing, busy = ~is_searching, Condition(lambda: self.busy)

        @keys.add(
            Keys.Any, filter=Condition(lambda: self.question is not None) & editing
        )
        def answer(event: KeyPressEvent) -> None:
            if self.question and event.data.isprintable():
                self.question.press(event.data, self.typed_at)

        @keys.add("enter", filter=editing)
        def enter(event: KeyPressEvent) -> None:
            just_typed = [press.key for press in event.previous_key_sequence] == [
                "\\"
            ]  # and not pasted
            if (
                just_typed
                and buffer.document.text_before_cursor.endswith("\\")
                and not self.question
            ):
                buffer.delete_before_cursor()
                buffer.insert_text("\n")
                return
            if not (self.question or self.asking):
                state = buffer.complete_state
                if (
                    state
                    and len(state.completions) == 1
                    and buffer.text.startswith("/")
                ):
                    buffer.apply_completion(state.completions[0])
                buffer.append_to_history()
            self.enter()

        @keys.add("escape", "enter", filter=editing)
        @keys.add("c-j", filter=editing)
        def newline(event: KeyPressEvent) -> None:
            buffer.insert_text("\n")

        @keys.add("c-c", filter=editing)
        @keys.add("escape", filter=editing & busy)
        def stop(event: KeyPressEvent) -> None:
            if self.busy:
                self.hooks.interrupt()
            else:
                buffer.reset()

        keys.add("c-d", filter=Condition(lambda: not buffer.text) & editing)(
            lambda event: self.end_of_input()
        )
        keys.add("s-tab", filter=Condition(lambda: not buffer.complete_state))(
            lambda event: self.hooks.next_mode()
        )
        keys.add("c-z")(lambda event: event.app.suspend_to_background())

        @keys.add("c-x", "c-e", filter=editing)
        @keys.add("c-g", filter=editing)
        async def edit(event: KeyPressEvent) -> None:
            try:
                await buffer.open_in_editor()
            except (ValueError, OSError) as error:
                self.write(f"The editor failed: {error}. Check $VISUAL and $EDITOR.\n")

        return keys

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        drawn = asyncio.Event()
        self._app.after_render += lambda app: drawn.set()
        running = asyncio.create_task(
            self._app.run_async(handle_sigint=False, set_exception_handler=False)
        )
        running.add_done_callback(lambda _: self._hung_up(drawn))
        await drawn.wait()
        self.drain()
        self._input.early = False
        try:
            yield
        finally:
            if not running.done():
                self.refresh()
                self._app.exit()
            with suppress(EOFError, OSError):
                await running
            if self._timer:
                self._timer.cancel()

    def _hung_up(self, drawn: asyncio.Event) -> None:
        drawn.set()
        self.hooks.interrupt()
        self.busy = False
        self.end_of_input()

    def write(self, text: str) -> None:
        self._pending.append(text)
        self._schedule(FRAME)

    def _schedule(self, delay: float) -> None:
        loop = asyncio.get_running_loop()
        if self._timer and self._timer.when() > loop.time() + delay:
            self._timer.cancel()
            self._timer = None
        self._timer = self._timer or loop.call_later(delay, self.refresh)

    def refresh(self) -> None:
        app = self._app
        if self._timer:
            self._timer.cancel()
            self._timer = None
        app.timeoutlen = (
            0.02 if self.busy else 1.0
        )  # how long Esc waits to become Alt+Enter
        if not app.is_running:
            return
        if not app._running_in_terminal:  # else an editor has the screen
            # prompt_toolkit's own way to print above the prompt leaves raw mode, where keys echo and Ctrl+C kills.
            self._output.write_raw(
                "\x1b[?2026h"
            )  # terminals that know this show the frame at once
            if self._pending:
                app.renderer.erase(leave_alternate_screen=False)
                self._output.write_raw("".join(self._pending))
                self._pending.clear()
            app._redraw()
            self._output.write_raw("\x1b[?2026l")
            self._output.flush()
        if self._pending or (self.busy and not self.question):
            self._schedule(0.1)

    def drain(self) -> None:
        if self._app.is_running and not self._app._running_in_terminal:
            self._app.key_processor.feed_multiple(self._app.input.read_keys())
            self._app.key_processor.process_keys()

    def insert(self, text: str) -> None:
        self._buffer.insert_text(text, fire_event=False)
        self._app.invalidate()

    def swap_draft(self, text: str) -> str:
        old = self._buffer.text
        self._buffer.reset(Document(text))
        self._app.invalidate()
        return old
