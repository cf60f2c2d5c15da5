import json

from tests.support.helpers import events_of

NAMES = ("read", "write", "edit", "grep", "glob", "fetch")


async def test_the_schemas_that_every_request_carries_stay_small(make, client, server):
    server.replies = ["ok"]
    await events_of(make(client))
    tools = {tool["function"]["name"]: tool for tool in server.requests[0]["tools"]}
    assert len(json.dumps([tools[name] for name in NAMES])) <= 2400
