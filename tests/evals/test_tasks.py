import pytest

from harness import ScriptedClient
from tests.evals.run import attempt
from tests.evals.tasks import TASKS


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.name)
async def test_a_check_fails_before_and_passes_after_the_reference_solution(
    task, sandbox
):
    for script, passes in ((["All done."], 0), (task.solution, 1)):
        assert (await attempt(task, ScriptedClient(script), sandbox=sandbox))[0][
            "passes"
        ] == passes
