"""What a server's error means. Providers give one cause many statuses, so the wording counts too."""

import re
from typing import Any

from square.mllms.base import Answer, Severity

REFUSED = "the model refused"
_FLAGGED = re.compile(r"content[_ ](?:filter|policy|management)|flagged|moderation|data_inspection", re.I)
_SPENT = r"insufficient_quota|credit balance|insufficient (?:credits|balance)|hard_limit"
_BAD_KEY = r"api[ _]key[ _](?:not valid|invalid|expired)|(?:valid|incorrect)[ _]api[ _]key"
_SCHEMA = re.compile(r"response_format|schema|json mode|structured output|guided|grammar", re.I)
# Errors that every later call would get too: their statuses, their wording under any status, and the advice.
_FATAL = [
    ((402,), _SPENT, "the quota is spent"),
    ((), r"per[ _-]?day", "the day's quota is spent"),
    ((401,), _BAD_KEY, "check OPENAI_API_KEY"),
    ((407,), None, "the proxy wants a name and a password, as in http://NAME:PASSWORD@HOST:PORT"),
    ((403,), None, "check the key's access"),
    ((404,), r"unexpected endpoint", "check --mllm and --base-url, which usually ends in /v1"),
]


def read_error(status: int, body: Any, text: str) -> Answer:
    """The failure that an error body means. `text` is the message for the user."""
    if status in (200, 400, 403, 451) and _FLAGGED.search(str(body)):
        return Answer(error=f"{REFUSED}: {error_message(body)}", severity=Severity.QUERY)
    for statuses, wording, advice in _FATAL:
        if status in statuses or (wording and re.search(wording, str(body), re.IGNORECASE)):
            return Answer(error=f"{text} ({advice})", severity=Severity.FATAL)
    return Answer(error=text)


def blames_schema(body: Any) -> bool:
    return bool(_SCHEMA.search(str(body)))


def inner_status(body: Any) -> int:
    """The status code inside an error body that came with HTTP 200, or else 200."""
    error = body.get("error") if isinstance(body, dict) else None
    code = error.get("code") if isinstance(error, dict) else None
    return code if isinstance(code, int) else 200


def error_message(body: Any) -> str:
    """The message inside an error body, which servers nest in objects and arrays."""
    if isinstance(body, list) and body and body[0]:
        return error_message(body[0])
    if isinstance(body, dict) and (inner := body.get("error") or body.get("message") or body.get("detail")):
        return error_message(inner)
    return " ".join(str(body).split())[:300]
