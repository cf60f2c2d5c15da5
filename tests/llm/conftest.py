import pytest

from harness.llm.remote import OpenAIClient
from tests.support.server import APIS


@pytest.fixture(params=APIS)
def api(request):
    return request.param


@pytest.fixture
def connect(server):
    """Makes a client of the loopback server that hardly waits between tries."""

    def connect(api="chat", model="test-model", key=None, **options):
        client = OpenAIClient(key, model, server.url, api=api, **options)
        client.backoff = 0.001
        return client

    return connect
