import base64

import pytest

from harness.core.errors import ModelError
from tests.llm.talk import Talk, png
from tests.support.server import Answer, Refusal


def was_sent(image, server):
    return base64.b64encode(image.data) in server.log[-1].raw


async def test_an_image_of_the_user_is_sent_byte_for_byte(api, server, connect):
    server.replies = ["a"]
    await Talk(connect(api)).say("", [png()])
    assert was_sent(png(), server)


async def test_each_result_brings_its_image(api, server, connect):
    server.replies = [Answer(calls=[("look", {}), ("look", {})]), "a"]
    talk = Talk(connect(api))
    await talk.say()
    await talk.answer_calls(images=[png()])
    assert len(server.images()) == 2


async def test_a_model_that_cannot_see_gets_a_placeholder(api, server, connect):
    server.blind = True
    server.replies = ["a"]
    talk = Talk(connect(api))
    await talk.say(images=[png()])
    assert "Image red.png, 8x6: this model cannot see it" in server.said()
    assert "placeholder" in talk.notices[0]


async def test_a_refused_image_is_not_sent_again(api, server, connect):
    server.blind = True
    server.replies = [Answer(calls=[("look", {})]), "a", "b"]
    talk = Talk(connect(api))
    await talk.say()
    await talk.answer_calls(images=[png()])
    await talk.say()
    assert len(server.requests) == 4


@pytest.mark.parametrize(
    "refusal",
    [
        Refusal(404, "No endpoints found that support image input"),
        Refusal(500, "image input is not supported - hint: provide the mmproj"),
    ],
)
async def test_images_are_refused_with_any_status(refusal, server, connect):
    server.replies = [refusal, "a"]
    await Talk(connect()).say(images=[png()])
    assert server.images() == []


async def test_one_refused_image_does_not_keep_the_next_from_the_model(server, connect):
    server.replies = [Refusal(400, "Could not process image"), "a", "b"]
    talk = Talk(connect("messages"))
    await talk.say(images=[png()])
    await talk.say(images=[png("blue")])
    assert was_sent(png("blue"), server)


async def test_an_image_is_kept_when_it_was_not_the_cause(server, connect):
    server.replies = [
        Refusal(400, "something else"),
        Refusal(400, "something else"),
        "a",
    ]
    talk = Talk(connect())
    with pytest.raises(ModelError, match="something else"):
        await talk.say(images=[png()])
    await talk.ask()
    assert was_sent(png(), server)
    assert talk.notices == []


@pytest.mark.parametrize(("capability", "images"), [("vision", 1), ("tools", 0)])
async def test_ollama_is_asked_whether_the_model_sees(
    capability, images, server, connect
):
    server.pages = {
        "/api/version": {"version": "1"},
        "/api/show": {"capabilities": [capability]},
    }
    server.replies = ["a", "b"]
    talk = Talk(connect())
    await talk.say(images=[png()])
    await talk.say()
    assert len(server.images()) == images
    assert len(talk.notices) == 1 - images


async def test_a_busy_server_still_gets_the_image(server, connect):
    server.replies = [Refusal(503, "llama-vision is being provisioned"), "a"]
    await Talk(connect()).say(images=[png()])
    assert was_sent(png(), server)
