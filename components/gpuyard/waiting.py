"""How work on a host or a cluster fails, and how it waits."""

import json
import time
from collections.abc import Callable, Mapping

_FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 5.0

Report = Callable[[str], None]


class Failure(Exception):
    """An expected failure, whose text is all that the user needs."""


class Unreachable(Failure):
    """A failure that may pass, so a wait goes on."""


class Expired(Failure):
    """A wait has reached its deadline."""


def wait_for(
    what: str, obstacle: Callable[[], str | None], seconds: float, report: Report, evidence: Callable[[], str]
) -> None:
    """Polls until `obstacle` finds none. At the deadline it fails with the last one, and the `evidence`."""
    deadline, pause, last = time.monotonic() + seconds, _FIRST_PAUSE, None
    while True:
        try:
            found = obstacle()
        except Unreachable as error:
            found = str(error)
        if found is None:
            return
        if found != last:
            report(f"waiting for {what}: {found.splitlines()[0]}")
        last = found
        if time.monotonic() >= deadline:
            raise Expired(f"gave up on {what} after {seconds:.0f}s: {found}\n{_gather(evidence)}".rstrip())
        time.sleep(max(0, min(pause, deadline - time.monotonic())))
        pause = min(pause * 1.2, _LONGEST_PAUSE)


def _gather(evidence: Callable[[], str]) -> str:
    try:
        return evidence()
    except Failure as error:
        return f"No logs could be read: {error}"


def redacted(text: str, secrets: Mapping[str, str]) -> str:
    """The engine masks secrets from config only, and a host's logs may quote any."""
    for secret in sorted((value.strip() for value in secrets.values()), key=len, reverse=True):
        for form in (secret, json.dumps(secret)[1:-1]) if secret else ():
            text = text.replace(form, "[secret]")
    return text
