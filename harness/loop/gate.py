"""Applies the policy to a call, asks whoever can answer, and records both."""

from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass, replace

from harness.core.errors import ConfigError, ToolError
from harness.llm.entries import Call, Json
from harness.safety.effects import Effect
from harness.safety.policy import Policy, decide
from harness.session.session import Session
from harness.util.text import deep


@dataclass(frozen=True)
class ApprovalRequest:
    tool: str
    params: Json
    reason: str  # why it asks, such as "runs a command"
    preview: str  # the whole diff, command or URL
    always: tuple[
        str, ...
    ]  # the rules that `Answer(always=True)` would add for this session


@dataclass(frozen=True)
class Answer:
    allow: bool
    reason: str = ""  # for the model, with a no
    always: bool = False


NOBODY = Answer(False)  # stands for the answer where nobody can be asked
Approve = Callable[[ApprovalRequest], Awaitable[bool | Answer | None]]


class Gate:
    def __init__(
        self,
        session: Session,
        policy: Callable[[], Policy],
        approve: Approve | None,
        mask: Callable[[str], str] = str,
    ) -> None:
        self.approve = approve
        self.grants: tuple[str, ...] = ()
        self.unasked = False  # something was refused only because nobody could be asked
        self._session, self._policy, self._mask = session, policy, mask
        self._recorded: Policy | None = None

    async def admit(
        self, call: Call, effect: Effect, preview: Callable[[], Awaitable[str]]
    ) -> None:
        """Returns if the call may have this effect, and raises `ToolError` if not."""
        policy = self._policy()
        if self.grants:
            policy = replace(policy, allow=policy.allow + self.grants)
        if policy != self._recorded:
            self._session.record("policy", policy=asdict(policy))
            self._recorded = policy
        decision, answer = decide(effect, policy), None
        try:
            if decision.verdict == "ask":
                shown = (
                    await preview()
                )  # a call that cannot work fails here, and bothers nobody
                answer = await self._ask(
                    ApprovalRequest(
                        call.name,
                        deep(call.params, self._mask),
                        decision.reason,
                        self._mask(shown),
                        () if decision.once else decision.grants,
                    )
                )
        finally:
            facts = {
                name: value
                for name, value in vars(effect).items()
                if value != getattr(_BLANK, name) or name == "risk"
            }
            self._session.record(
                "decision",
                id=call.id,
                effect=facts,
                verdict=decision.verdict,
                reason=decision.reason,
                answer=answer and asdict(answer),
            )
        if decision.verdict == "deny":
            raise ToolError(decision.reason, "denied")
        if decision.verdict == "allow":
            return
        if answer is None:
            self.unasked = True
            advice = (
                "Call it without unsandboxed" if effect.unsandboxed else "Do without it"
            )
            why = (
                f"this {decision.reason}, which needs approval, and nobody can be asked"
            )
            raise ToolError(
                f"Not run: {why}. {advice}, or tell the user what you need.", "denied"
            )
        if not answer.allow:
            advice = (
                f"They said: {answer.reason}"
                if answer.reason
                else "Do not try it again; ask what they want."
            )
            raise ToolError(
                f"The user denied this call, and it did not run. {advice}", "denied"
            )
        if answer.always or decision.once:
            self.grants += decision.grants

    async def _ask(self, request: ApprovalRequest) -> Answer | None:
        try:
            answer = await self.approve(request) if self.approve else NOBODY
        except Exception as error:
            raise ConfigError(
                f"The approve callback failed: {type(error).__name__}: {error}"
            ) from error
        return (
            None
            if answer is NOBODY
            else answer
            if isinstance(answer, Answer)
            else Answer(answer is True)
        )


_BLANK = Effect("read")
