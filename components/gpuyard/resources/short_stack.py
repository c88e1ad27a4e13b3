"""Registrations that stay cheap in a large site."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

# The SDK's own six, and two of ours for the resource's source position.
_FRAMES = 8


@contextmanager
def short_stack() -> Iterator[None]:
    """The SDK sends the engine each frame that led to a resource. All of them take a fifth of the program."""
    before = getattr(sys, "tracebacklimit", None)
    sys.tracebacklimit = _FRAMES
    try:
        yield
    finally:
        if before is None:
            del sys.tracebacklimit
        else:
            sys.tracebacklimit = before
