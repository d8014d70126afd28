"""How a run fails: with a stable reason and a message for people."""

from temporalio.exceptions import ApplicationError

from wherry.contracts.base import Failure


def failure(reason: str, message: str, *details: object) -> ApplicationError:
    return ApplicationError(message, *details, type=reason, non_retryable=True)


def failure_of(error: BaseException) -> Failure:
    if isinstance(error, ApplicationError):
        return Failure(reason=error.type or "Failed", message=error.message)
    return Failure(reason="Cancelled", message="cancelled")
