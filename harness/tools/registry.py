"""Tools made from typed functions: their schemas, and the checking of a model's arguments."""

import inspect
import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Literal,
    get_args,
    get_origin,
    get_type_hints,
    overload,
)

from harness.core.errors import ConfigError, ToolError
from harness.llm.entries import Json
from harness.safety.effects import Effect, Risk
from harness.tools.context import Context, Result
from harness.util.threads import abandonable

if TYPE_CHECKING:
    from pydantic import BaseModel

Function = Callable[..., Any]
Describe = Callable[[Context, Json], Awaitable[Effect]]
Preview = Callable[[Context, Json], Awaitable[str]]


@dataclass(frozen=True)
class Tool:
    name: str
    risk: Risk
    function: Function  # its docstring and parameters are what the model sees
    describe: Describe | None = None  # None for a user's tool
    preview: Preview | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    @property
    def sweeps(self) -> bool:
        """Whether a call may change any file, so that only a scan can tell which."""
        return self.risk == "exec" or (self.risk == "write" and self.describe is None)

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function).parameters.values())[
            1 if self.describe else 0 :
        ]

    @cached_property
    def _model(self) -> "type[BaseModel]":
        from pydantic import ConfigDict, Field, create_model

        hints, fields = (
            get_type_hints(self.function, include_extras=True),
            dict[str, Any](),
        )
        for number, parameter in enumerate(self._parameters):
            hint = hints[parameter.name]
            notes = (
                [note for note in get_args(hint) if isinstance(note, str)]
                if get_origin(hint) is Annotated
                else []
            )
            default = ... if parameter.default is parameter.empty else parameter.default
            # Aliases let a parameter have a name that pydantic keeps for itself, such as `json`.
            about: Json = {"description": notes[0]} if notes else {}
            fields[f"p{number}"] = (hint, Field(default, alias=parameter.name, **about))
        return create_model(
            self.name,
            __config__=ConfigDict(extra="forbid", coerce_numbers_to_str=True),
            **fields,
        )

    @cached_property
    def schema(self) -> Json:
        parameters = self._model.model_json_schema()
        for noise in ("title", "additionalProperties"):
            parameters.pop(noise, None)
        for spec in parameters["properties"].values():
            spec.pop("title", None)
            if not spec.get("default"):
                spec.pop("default", None)
        description = " ".join((inspect.getdoc(self.function) or self.name).split())
        return {
            "type": "function",
            "function": {
                "name": self.name,
                "description": description,
                "parameters": parameters,
            },
        }

    def validate(self, params: Json) -> Json:
        from pydantic import ValidationError

        optional = {
            each.name for each in self._parameters if each.default is not each.empty
        }
        try:
            model = self._model.model_validate(
                {k: v for k, v in params.items() if v is not None or k not in optional}
            )
        except ValidationError as error:
            problems = "; ".join(
                f"{'.'.join(map(str, each['loc']))}: {each['msg']}"
                for each in error.errors()[:5]
            )
            usage = ", ".join(
                each.name + ("?" if each.name in optional else "")
                for each in self._parameters
            )
            raise ToolError(
                f"Bad arguments. {problems}. Call it again as {self.name}({usage}).",
                "invalid_args",
            ) from None
        return {
            each.name: getattr(model, f"p{number}")
            for number, each in enumerate(self._parameters)
        }

    async def effect(self, context: Context, args: Json) -> Effect:
        return (
            await self.describe(context, args)
            if self.describe
            else Effect(self.risk, tool=self.name)
        )

    async def run(self, context: Context, args: Json) -> Result:
        try:
            if self.describe:
                value = await self.function(context, **args)
            elif inspect.iscoroutinefunction(self.function):
                value = await self.function(**args)
            else:
                value = await abandonable(lambda: self.function(**args))
        except (
            SystemExit
        ) as exit:  # as from argparse; it must not end the program that hosts the agent
            if exit.code:
                raise ToolError(
                    f"{self.name} exited with {exit.code!r}. Check the arguments."
                ) from None
            value = None
        if isinstance(value, Result):
            return value
        return Result(
            value
            if isinstance(value, str)
            else "Done."
            if value is None
            else json.dumps(value, ensure_ascii=False, default=str)
        )


def builtin(
    risk: Risk, describe: Describe | None = None, preview: Preview | None = None
) -> Callable[[Function], Tool]:
    """Makes one of our own tools. By default its effect is on its `path` argument."""

    async def on_path(context: Context, args: Json) -> Effect:
        return context.effect_on(risk, args["path"])

    return lambda function: Tool(
        function.__name__, risk, function, describe or on_path, preview
    )


@overload
def tool(function: Function, /) -> Tool: ...
@overload
def tool(
    *, risk: Literal["read", "write", "exec"] = "exec", name: str | None = None
) -> Callable[[Function], Tool]: ...
def tool(
    function: Function | None = None, /, *, risk: Risk = "exec", name: str | None = None
) -> Tool | Callable[[Function], Tool]:
    """Makes a tool from a typed function, sync or async. With no `risk`, it is treated like a command."""
    if risk not in ("read", "write", "exec") or not (
        function is None or callable(function)
    ):
        raise ConfigError(
            'Write @tool, or @tool(risk=...) with "read", "write" or "exec".'
        )

    def make(function: Function) -> Tool:
        made = Tool(name or function.__name__, risk, function)
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", made.name):
            raise ConfigError(
                f"A tool's name has up to 64 letters, digits, _ or -; {made.name!r} does not."
            )
        for parameter in made._parameters:
            if (
                parameter.annotation is parameter.empty
                or parameter.kind.name.startswith(("VAR", "POSITIONAL_ONLY"))
            ):
                raise ConfigError(
                    f"Tool {made.name}: {parameter.name} must be a named parameter with a type."
                )
        try:
            made.schema  # noqa: B018
        except (TypeError, NameError, RuntimeError) as error:
            raise ConfigError(
                f"Tool {made.name}: its parameters' types have no JSON form ({error})."
            ) from None
        return made

    return make(function) if function else make
