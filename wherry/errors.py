"""The two kinds of failure. Adapters translate vendor errors to these, once."""

from collections.abc import Sequence

from pydantic import ValidationError


class WherryError(Exception):
    """A failure with a stable CamelCase `reason`, and a message that is safe to show."""

    def __init__(self, reason: str, message: str, details: Sequence[object] = ()) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message
        self.details = details
        """For the workflow, if this ends an activity."""


class Permanent(WherryError):
    """Trying again cannot help."""


class Transient(WherryError):
    """May pass by itself. Says nothing about whether an object exists or is valid."""


def explain(error: ValidationError) -> str:
    """Name each bad field on one line, without the values, which may be secret."""
    return "; ".join(
        f"{'.'.join(map(str, problem['loc'])) or error.title}: "
        + problem["msg"].removeprefix("Value error, ")
        for problem in error.errors(include_input=False)
    )


class BadTransfer(Transient):
    """A download was cut or damaged on the way. Tried again, but only a few times."""
