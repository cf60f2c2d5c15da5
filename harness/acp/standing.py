"""What the editor shows beside the conversation: options, commands, usage and the title."""

import asyncio

from acp import schema

from harness.acp import commands
from harness.acp.editor import Editor
from harness.acp.options import Options
from harness.agent import Agent
from harness.util.text import brief, well_formed

MODELS_SECONDS = 3
TITLE_LENGTH = 80


class Standing:
    """Keeps those current, also while the model server and MCP servers are still being reached."""

    def __init__(self, agent: Agent, editor: Editor, options: Options) -> None:
        self._agent = agent
        self._editor = editor
        self._options = options
        self._greeted = False
        self._tasks: list[asyncio.Task[None]] = []

    async def prepare(self) -> None:
        """Waits a little for the list of models. A later one comes as an update."""
        if not self._options.has_key:
            return
        finding = asyncio.create_task(self._find_models())
        self._tasks += [finding, asyncio.create_task(self._warm_up())]
        if not self._greeted:
            await asyncio.wait([finding], timeout=MODELS_SECONDS)

    async def take_up_key(self) -> None:
        if self._options.take_up_key():
            await self.prepare()

    async def _find_models(self) -> None:
        await self._options.find_models()
        await self.refresh()

    async def _warm_up(self) -> None:
        await self._agent.warm_up()
        await self._agent.connect_servers()  # their prompts are commands
        await self.refresh()

    def greet(self) -> None:
        """From now on the editor knows the session."""
        self._greeted = True
        self._editor.assume(self._mode())
        self._tasks.append(asyncio.create_task(self.refresh()))

    async def refresh(self) -> None:
        if not self._greeted:
            return
        editor, agent = self._editor, self._agent
        await editor.keep_current(commands.announcement(agent))
        await editor.keep_current(self._mode())
        listed = self._options.listed()
        await editor.keep_current(schema.ConfigOptionUpdate(config_options=listed))
        if turns := agent.turns:
            title = well_formed(brief(turns[0].prompt, TITLE_LENGTH))
            await editor.keep_current(schema.SessionInfoUpdate(title=title))
        if agent.requests:
            await self.refresh_usage()

    async def refresh_usage(self) -> None:
        context, usage = self._agent.context(), self._agent.usage
        update = schema.UsageUpdate(
            used=context.used,
            size=context.window,
            cumulative_usage=schema.CumulativeUsage(
                total_tokens=usage["input"] + usage["output"],
                input_tokens=usage["input"],
                output_tokens=usage["output"],
                thought_tokens=usage["reasoning"],
                cached_read_tokens=usage["cached"],
                cached_write_tokens=usage["cache_write"],
            ),
        )
        if usage["cost"] is not None:
            update.cost = schema.Cost(amount=usage["cost"], currency="USD")
        await self._editor.keep_current(update)

    def _mode(self) -> schema.CurrentModeUpdate:
        return schema.CurrentModeUpdate(current_mode_id=self._agent.settings.mode.value)

    async def aclose(self) -> None:
        self._greeted = False
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
