import functools
from typing import Annotated

import pytest

from harness import ConfigError, tool


@tool(risk="read")
def area(width: Annotated[float, "In metres"], json: bool = False) -> float:
    """The area of a square."""
    return width**2


def test_a_tool_stays_callable():
    assert area(3) == 9


def test_the_model_sees_the_docstring_and_types():
    assert area.spec.description == "The area of a square."
    assert area.spec.parameters == {
        "type": "object",
        "required": ["width"],
        "properties": {
            "width": {"description": "In metres", "type": "number"},
            "json": {"type": "boolean"},
        },
    }


def test_a_parameter_needs_a_type():
    with pytest.raises(ConfigError, match="with a type"):
        tool(name="f")(lambda untyped: None)


async def test_an_async_tool_behind_a_plain_decorator_is_awaited(use):
    async def greet(name: str) -> str:
        return f"hello {name}"

    @functools.wraps(greet)
    def logged(*args, **kwargs):
        return greet(*args, **kwargs)

    (result,) = await use(("greet", {"name": "you"}), tools=[tool(logged)])
    assert result["output"] == "hello you"


@pytest.mark.parametrize(
    ("failure", "told"),
    [(RuntimeError("no luck"), "no luck"), (SystemExit(2), "exited with 2")],
)
async def test_a_tool_that_fails_fails_alone(failure, told, use):
    @tool
    def broken() -> None:
        raise failure

    (result,) = await use(("broken", {}), tools=[broken])
    assert result["error"] == "failed"
    assert told in result["output"]
