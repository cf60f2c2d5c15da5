"""An approval, as the editor's permission request."""

from acp import RequestError, schema
from pydantic import ValidationError

from harness.acp.calls import Call
from harness.acp.editor import Editor
from harness.core.approval import Answer, ApprovalRequest
from harness.features.controls import describe_rules
from harness.util.text import visible

ANSWERS = {
    "allow": Answer(True),
    "session": Answer(True, always=True),
    "project": Answer(True, always=True, project=True),
}
DENIED = Answer(False)
UNASKED = Answer(False, "The editor could not ask for permission.")


async def ask(editor: Editor, call: Call, request: ApprovalRequest) -> Answer | None:
    """None if the user stopped the turn. Anything but an offered yes is a no."""
    options = _options(request)
    try:
        chosen = await editor.ask(call.question(request), options)
    except (RequestError, ValidationError) as error:
        cause = error if isinstance(error, RequestError) else "Its answer is malformed."
        await editor.notify(f"{UNASKED.reason} {cause}")
        return UNASKED
    if chosen is None:
        return None
    if all(option.option_id != chosen for option in options):
        return DENIED
    return ANSWERS.get(chosen, DENIED)


def _options(request: ApprovalRequest) -> list[schema.PermissionOption]:
    allow = schema.PermissionOption(option_id="allow", name="Allow", kind="allow_once")
    deny = schema.PermissionOption(option_id="deny", name="Deny", kind="reject_once")
    if not request.always:
        return [allow, deny]
    rules = visible(describe_rules(request))
    lasting = (
        schema.PermissionOption(
            option_id=span, name=f"Allow {rules} in this {span}", kind="allow_always"
        )
        for span in ("session", "project")
    )
    return [allow, *lasting, deny]
