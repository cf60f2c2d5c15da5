import pytest

from tests.support.terminal import Terminal


@pytest.fixture
def launch():
    """Starts the command in a pty."""
    terminals = []

    def launch(*args, **options):
        terminals.append(Terminal(*args, **options))
        return terminals[-1]

    yield launch
    for terminal in terminals:
        terminal.close()
        assert b"Traceback" not in terminal.raw
