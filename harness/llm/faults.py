"""What a server's refusal means, in one plain sentence."""

import json
import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from harness.core.errors import ContextOverflow, ModelError
from harness.util.text import brief, whole

_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size_error|maximum context length|exceeds the context window"
    r"|exceeds the available context size|prompt (is )?too long|exceeds the maximum number of tokens"
    r"|maximum prompt length|reduce the length of the messages|exceeded model token limit"
    r"|range of input length|greater than the context length"
)
_NO_MODEL = re.compile(
    r"model_not_found|(invalid|unknown|no such) model|model.{0,80}(not found|not exist)|supported api model"
)


class Unreachable(Exception):
    """No connection could be made."""


class Rejection(Exception):
    """An error as the server sent it, by status or inside a stream."""

    def __init__(self, status: int, body: Any, retry_after: str | None = None) -> None:
        self.status, self.retry_after = status, retry_after
        with suppress(ValueError, TypeError):
            body = json.loads(body)
        self.raw = (body if isinstance(body, str) else json.dumps(body)).lower()
        while not isinstance(body, str):
            if isinstance(body, dict):
                code = body.get("status_code") or body.get("code")
                if self.status == 200 and isinstance(code, int) and code >= 400:
                    self.status = code
                inner = (
                    body.get("error")
                    or body.get("message")
                    or body.get("detail")
                    or body.get("msg")
                )
                if (
                    isinstance(more := body.get("metadata"), dict)
                    and isinstance(inner, str)
                    and more.get("raw")
                ):
                    inner = (
                        f"{inner}: {more['raw']}"  # a gateway's own message says little
                    )
            else:
                inner = body[0] if isinstance(body, list) and body else None
            body = inner or json.dumps(body)
        self.text = whole(brief(body, 400)).rstrip(".")

    def explain(self, host: str, model: str) -> ModelError:
        status, raw, said = self.status, self.raw, f"({self.text})"
        if status == 402 or re.search("insufficient.(quota|balance|credits)", raw):
            return ModelError(
                f"The account at {host} has no balance left {said}; top it up and continue."
            )
        limited = status == 429 or bool(re.search("rate.limit", raw))
        if not limited and (status == 413 or _OVERFLOW.search(raw)):
            return ContextOverflow(f"The request is too long for {model} {said}.")
        if status == 401 or (status in (400, 403) and re.search("api.key", raw)):
            return ModelError(
                f"{host} rejected the API key {said}; set a valid one in MINI_HARNESS_API_KEY or config.toml."
            )
        if status < 500 and not limited and _NO_MODEL.search(raw):
            return ModelError(
                f"{host} has no model {model!r} {said}; pick one with --model (`mini-harness doctor` lists them)."
            )
        if status in (404, 405) and "tool" not in raw:
            return ModelError(
                f"{host} has no chat completions at this address {said}; check --base-url, which often ends in /v1."
            )
        transient = (
            limited
            or status in (200, 408, 409)
            or status >= 500
            or "tool_use_failed" in raw
        )
        what = "sent an error" if status == 200 else f"answered {status}"
        return ModelError(
            f"{host} {what}: {self.text}.",
            transient=transient,
            retry_after=_seconds(self.retry_after),
        )


def _seconds(retry_after: str | None) -> float | None:
    if retry_after and re.fullmatch(r"\d+(\.\d+)?", retry_after):
        return float(retry_after)
    with suppress(ValueError):
        return max(
            0.0, parsedate_to_datetime(retry_after or "").timestamp() - time.time()
        )
    return None
