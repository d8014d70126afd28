"""The base classes of every model, and the validation of what users write."""

from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from wherry.errors import Permanent, explain
from wherry.resources.objects import Object
from wherry.util.units import KIB, quantity


class Model(BaseModel):
    """Immutable, camelCase on the wire, and tolerant of fields from a later release."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
        frozen=True,
    )

    def wire(self) -> Object:
        return self.model_dump(mode="json", exclude_none=True)

    def stored(self) -> Object:
        """As Temporal and the journal keep it. An older release refuses a spec with a field that
        it does not know, so a field at its default is left out."""
        return self.model_dump(mode="json", exclude_defaults=True)


class Answer(Model):
    """What a run tells its caller. A program in another language cannot fill in our defaults, so
    every field is written."""

    def stored(self) -> Object:
        return self.model_dump(mode="json")


class Spec(Model):
    """What a user types. A misspelt field is an error: `dryrun` must not start a real run."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _null_is_unset(cls, data: Any) -> Any:
        # Go clients write null for an empty list or pointer.
        if isinstance(data, dict):
            return {name: value for name, value in data.items() if value is not None}
        return data

    def as_written(self) -> Object:
        return self.model_dump(mode="json", exclude_unset=True)


M = TypeVar("M", bound=BaseModel)


def parse(model: type[M], data: object, what: object) -> M:
    """Validate what a user wrote; the error names `what` and each bad field."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise Permanent("InvalidSpec", f"{what}: {explain(error)}") from None


def bytes_per_second(limit: int | str | None) -> int | None:
    return None if limit is None else int(quantity(limit))


def _plausible_bandwidth(limit: int | str) -> int | str:
    # 100 and 100m are valid quantities, and would keep a VM off for years.
    if quantity(limit) < 64 * KIB:
        raise ValueError("is in bytes a second and at least 64Ki; write 100M for 100 MB/s")
    return limit


Bandwidth = Annotated[int | str, AfterValidator(_plausible_bandwidth)]


class SecretRef(Spec):
    name: str = Field(min_length=1)
    namespace: str | None = None
    """Defaults to the namespace of the object that refers to the Secret."""
