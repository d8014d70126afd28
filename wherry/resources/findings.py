"""What preflight, or the conversion of a guest, has to tell."""

from typing import Literal

from wherry.errors import WherryError
from wherry.resources.models import Model

# Status must stay far below the size of an object in etcd.
_MOST_FINDINGS, _LONGEST_TEXT = 50, 1000


class Finding(Model):
    severity: Literal["Error", "Warning"] = "Error"
    reason: str
    message: str
    remedy: str = ""

    @classmethod
    def error(cls, reason: str, message: str, remedy: str = "") -> "Finding":
        return cls(reason=reason, message=message, remedy=remedy)

    @classmethod
    def of(cls, error: WherryError) -> "Finding":
        """An error's message ends in its remedy, if it has one, after a semicolon."""
        message, _, remedy = error.message.rpartition("; ")
        return cls.error(error.reason, *((message, remedy) if message else (remedy,)))

    @classmethod
    def warning(cls, reason: str, message: str, remedy: str) -> "Finding":
        return cls(severity="Warning", reason=reason, message=message, remedy=remedy)

    def __str__(self) -> str:
        return f"{self.message} ({self.remedy})" if self.remedy else self.message


def summary_of(findings: list[Finding]) -> tuple[str, str]:
    """The reason and the message with which these errors end an import."""
    errors = [finding for finding in findings if finding.severity == "Error"]
    reason = errors[0].reason if len(errors) == 1 else "PreflightFailed"
    return reason, "; ".join(map(str, errors))


def capped(findings: list[Finding]) -> list[Finding]:
    def cut(text: str) -> str:
        half = _LONGEST_TEXT // 2
        return text if len(text) <= _LONGEST_TEXT else f"{text[:half]}...{text[-half:]}"

    if (more := len(findings) - _MOST_FINDINGS) > 0:
        errors_first = sorted(findings, key=lambda finding: finding.severity != "Error")
        note = Finding.warning("MoreFindings", f"{more} more are not shown", "fix these first")
        findings = [*errors_first[:_MOST_FINDINGS], note]
    return [
        finding.model_copy(update={"message": cut(finding.message), "remedy": cut(finding.remedy)})
        for finding in findings
    ]
