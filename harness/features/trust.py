"""A project's own servers and hooks, for a person to look at and trust."""

from harness.config import projects
from harness.extend import trust
from harness.features.setup import Setup


class ProjectDefinitions:
    """As they stood when this was made."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._found = trust.definitions(setup.workspace)
        self.problems = self._found.notices
        self.description = trust.describe(self._found) if self._found.digest else ""
        self.trusted = self._found.digest == setup.settings.trust

    def trust(self) -> None:
        projects.set_trust(self._setup.state, self._setup.workspace, self._found.digest)
