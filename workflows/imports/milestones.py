"""The times and the size in an import's status. They ride on the reports that it makes anyway."""

from datetime import datetime

from temporalio import workflow

from wherry.contracts.base import State
from wherry.contracts.imports import EarlierImport, ImportRequest
from wherry.resources.objects import Object
from workflows.imports.source import SourcePhases


class Milestones:
    def __init__(self, source: SourcePhases) -> None:
        self._source = source
        self._is_dry_run = False
        self._start: Object = {}
        self._reported: Object = {}

    def begin(self, request: ImportRequest, earlier: EarlierImport) -> None:
        self._is_dry_run = request.spec.dry_run and not earlier.resolved
        if not (earlier.resolved or earlier.has_start_time):
            began = None if self._is_dry_run else workflow.info().workflow_start_time
            self._start = {"startTime": _text(began)}

    def news(self, state: State) -> Object:
        """The fields that have changed since the last report."""
        has_ended = state != "Reconciling" and not self._is_dry_run
        fields = self._start | {
            "shutdownTime": _text(self._source.shutdown_time),
            "completionTime": _text(workflow.now() if has_ended else None),
        }
        if claimed := self._source.claimed:
            fields["bytesToCopy"] = claimed.resolved.spool_bytes
        earlier, self._reported = self._reported, fields
        return {
            name: value for name, value in fields.items() if (name, value) not in earlier.items()
        }


def _text(time: datetime | None) -> str | None:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ") if time else None
