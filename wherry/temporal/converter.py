"""Payloads that older and newer releases can both read."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError
from temporalio.api.common.v1 import Payload
from temporalio.api.failure.v1 import Failure
from temporalio.contrib.pydantic import PydanticPayloadConverter, pydantic_data_converter
from temporalio.converter import DefaultFailureConverter, PayloadConverter
from temporalio.exceptions import ApplicationError

from wherry.contracts.base import Owned
from wherry.errors import Permanent, explain
from wherry.resources.models import Model


class _Converter(PydanticPayloadConverter):
    def to_payloads(self, values: Sequence[Any]) -> list[Payload]:
        return super().to_payloads(
            [value.stored() if isinstance(value, Model) else value for value in values]
        )

    def from_payloads(
        self, payloads: Sequence[Payload], type_hints: list[type] | None = None
    ) -> list[Any]:
        try:
            return super().from_payloads(payloads, type_hints)
        except ValidationError as error:
            if any(isinstance(hint, type) and issubclass(hint, Owned) for hint in type_hints or ()):
                # Fails a run, which would else retry its first task for ever. The SDK retries a
                # activity whose input it cannot read, whatever is raised here.
                raise ApplicationError(
                    explain(error), type="BadInput", non_retryable=True
                ) from None
            # Not an ApplicationError: only the workflow task fails, and a newer worker goes on.
            message = (
                f"cannot read what a newer release of wherry may have written: {explain(error)}"
            )
            raise Permanent("UpgradeNeeded", message) from None


class _FailureConverter(DefaultFailureConverter):
    def to_failure(
        self, exception: BaseException, payload_converter: PayloadConverter, failure: Failure
    ) -> None:
        """A failure that was raised on purpose names its cause. A bug keeps its stack trace."""
        super().to_failure(exception, payload_converter, failure)
        if isinstance(exception, ApplicationError):
            failure.stack_trace = ""


DATA_CONVERTER = dataclasses.replace(
    pydantic_data_converter,
    payload_converter_class=_Converter,
    failure_converter_class=_FailureConverter,
)
