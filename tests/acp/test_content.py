import base64

import pytest
from acp import schema

from harness.acp import content
from harness.core.errors import ConfigError
from tests.acp.editor import in_session, text
from tests.extend.mcp.helpers import picture
from tests.support.helpers import put


def link(uri):
    return schema.ResourceContentBlock(name="a name", uri=uri)


def embedded(uri, words):
    resource = schema.TextResourceContents(uri=uri, text=words)
    return schema.EmbeddedResourceContentBlock(resource=resource)


def blob(data):
    encoded = base64.b64encode(data).decode()
    resource = schema.BlobResourceContents(uri="file:///x", blob=encoded)
    return schema.EmbeddedResourceContentBlock(resource=resource)


def image(data):
    return schema.ImageContentBlock(data=data, mime_type="image/png")


def test_a_mention_stays_in_its_sentence(work):
    blocks = [text("Compare "), link((work / "a b#é.py").as_uri()), text(" with it.")]
    message = content.read(blocks, work)
    assert message.text == "Compare @a b#é.py with it."
    assert message.files == ["a b#é.py"]


def test_whole_pieces_of_text_get_a_line_each(work):
    assert content.read([text("One."), text("Two.")], work).text == "One.\nTwo."


def test_a_workspace_that_the_editor_knows_by_a_link_is_recognised(work, tmp_path):
    (tmp_path / "alias").symlink_to(work)
    blocks = [link((tmp_path / "alias" / "a.py").as_uri())]
    assert content.read(blocks, work).files == ["a.py"]


@pytest.mark.parametrize(
    "uri", ["https://example.invalid/a", "zed:///thread/1", "file://host/a", "//["]
)
def test_any_other_link_is_only_named(work, uri):
    message = content.read([link(uri)], work)
    assert (message.text, message.files) == (uri, [])


def test_a_blob_of_text_is_decoded(work):
    (excerpt,) = content.read([blob("héllo".encode("utf-16"))], work).excerpts
    assert excerpt.endswith("\nhéllo")


def test_a_blob_that_is_a_picture_is_an_image(work):
    data = base64.b64decode(picture()["data"])
    assert len(content.read([blob(data)], work).images) == 1


@pytest.mark.parametrize(
    ("blocks", "cause"),
    [
        ([], "empty"),
        ([text(" \n")], "empty"),
        ([image("é")], "not valid base64"),
        ([image("aGVsbG8=")], "not a PNG"),
        ([blob(b"\0\1\2")], "neither text nor an image"),
        ([schema.AudioContentBlock(data="", mime_type="audio/wav")], "audio"),
    ],
)
def test_what_cannot_be_sent_is_named(work, blocks, cause):
    with pytest.raises(ConfigError, match=cause):
        content.read(blocks, work)


async def test_files_selections_and_images_reach_the_model(endpoint, work):
    endpoint.replies = ["Seen."]
    put(work, {"a.py": "on the disk\n"})
    selection = embedded(f"{(work / 'b.py').as_uri()}#L3:4", "not saved yet")
    async with in_session() as editor:
        await editor.prompt(
            "See", link((work / "a.py").as_uri()), selection, image(picture()["data"])
        )
    assert "See @a.py @b.py#L3:4" in endpoint.said()
    assert "on the disk" in endpoint.said()
    assert "not saved yet" in endpoint.said()
    assert len(endpoint.images()) == 1


async def test_an_image_alone_is_a_prompt(endpoint):
    endpoint.replies = ["Seen."]
    async with in_session() as editor:
        assert await editor.prompt(image(picture()["data"])) == "end_turn"


async def test_a_link_behind_the_wall_is_not_attached(endpoint, home):
    endpoint.replies = ["Seen."]
    put(home, {".ssh/id_rsa": "private words"})
    async with in_session() as editor:
        await editor.prompt("See", link((home / ".ssh/id_rsa").as_uri()))
    assert "is not attached" in editor.said()
    assert "private words" not in endpoint.said()


async def test_a_secret_in_a_selection_is_masked(endpoint, work):
    endpoint.replies = ["Seen."]
    put(work, {".env": "API_TOKEN=walnut-otter-90321\n"})
    async with in_session() as editor:
        await editor.prompt(embedded("file:///a.py", "x = 'walnut-otter-90321'"))
    assert "x = '[secret:" in endpoint.said()


async def test_half_a_surrogate_pair_does_not_fail_a_prompt(endpoint):
    endpoint.replies = ["Seen."]
    async with in_session() as editor:
        await editor.prompt("cut \ud83d", embedded("file:///\ud83d/a", "also \ud83d"))
    assert "cut \ufffd" in endpoint.said()
