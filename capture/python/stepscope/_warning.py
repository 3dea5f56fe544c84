"""Messages go to stderr, not through `warnings`, which a script may have turned into errors."""

import contextlib
import sys

_said: set[str] = set()
_MAX_MESSAGES = 32


def say(message: str) -> None:
    with contextlib.suppress(OSError, ValueError, AttributeError):  # stderr may be closed or None.
        sys.stderr.write(f"stepscope: {message}\n")


def warn_once(message: str) -> None:
    if message not in _said and len(_said) < _MAX_MESSAGES:
        _said.add(message)
        say(message)
