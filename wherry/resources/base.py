"""What all kinds share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from wherry.errors import Permanent, explain

Object = dict[str, Any]

FINALIZER = "wherry.dev/cleanup"
OWNER_LABEL = "wherry.dev/owner"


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


M = TypeVar("M", bound=BaseModel)


def parse(model: type[M], data: object, what: object) -> M:
    """Validate what a user wrote; the error names `what` and each bad field."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise Permanent("InvalidSpec", f"{what}: {explain(error)}") from None


class SecretRef(Spec):
    name: str = Field(min_length=1)
    namespace: str | None = None
    """Defaults to the namespace of the object that refers to the Secret."""


class Condition(Model):
    type: str
    status: Literal["True", "False", "Unknown"]
    reason: str | None = None
    message: str | None = None
    observed_generation: int | None = None
    last_update_time: str | None = None
    last_transition_time: str | None = None


def condition(type_: str, holds: bool = True, reason: str = "", message: str = "") -> Object:
    """A condition to hand to the status writer, which adds the times."""
    return {"type": type_, "status": str(holds), "reason": reason or type_, "message": message}


def find_condition(obj: Object, type_: str) -> Object:
    """The condition of that type in `status.conditions`, or an empty dict."""
    conditions = (obj.get("status") or {}).get("conditions") or []
    return next((found for found in conditions if found["type"] == type_), {})


class Status(Model):
    """The fields that the status writer keeps on every kind that has room for them."""

    conditions: list[Condition] | None = None
    message: str | None = None
    observed_generation: int | None = None
    workflow_id: str | None = None


@dataclass(frozen=True)
class Column:
    name: str
    path: str
    type: str = "string"
    wide: bool = False


MESSAGE_COLUMN = Column("Message", ".status.message", wide=True)


@dataclass(frozen=True)
class Schema:
    """What it takes to generate the CRD of a kind that is ours or that we take over."""

    spec: type[BaseModel]
    status: type[BaseModel]
    columns: tuple[Column, ...] = ()
    short_names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Kind:
    api_version: str
    kind: str
    plural: str
    namespaced: bool = True
    schema: Schema | None = field(default=None, compare=False)
    """None for another project's kind: its CRD is never installed, and Events carry our news."""
    list_keys: Mapping[str, str] = field(default_factory=dict, compare=False)
    """Status lists that are merged item by item, each with the field that names an item."""
    is_final: Callable[[Object], bool] = field(default=lambda _: False, compare=False)
    """Whether a status stands for good, whatever a run that was reset or restored has to say."""
    once_namespaced: bool = field(default=False, compare=False)
    """A CRD's scope cannot be changed, so a cluster may still have an older, namespaced one."""

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def resource(self) -> str:
        """The name that kubectl knows, such as `virtualmachines.kubevirt.io`."""
        return f"{self.plural}.{self.group}".rstrip(".")


class ObjectRef(Model):
    api_version: str
    kind: str
    namespace: str | None = None
    name: str
    uid: str

    @classmethod
    def of(cls, obj: Object) -> "ObjectRef":
        meta = obj["metadata"]
        return cls(
            api_version=obj["apiVersion"],
            kind=obj["kind"],
            namespace=meta.get("namespace"),
            name=meta["name"],
            uid=meta["uid"],
        )

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def as_controller(self) -> Object:
        """An item of `ownerReferences`, for an object in the same namespace."""
        return self.model_dump(exclude={"namespace"}) | {"controller": True}

    def __str__(self) -> str:
        return f"{self.kind} {self.path}"


def is_deleting(obj: Object) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def is_cancelled(obj: Object) -> bool:
    return is_deleting(obj) or bool(dig(obj, "spec", "cancelled"))


def finalizers(obj: Object) -> list[str]:
    return list(obj["metadata"].get("finalizers") or [])


def labels(obj: Object) -> dict[str, str]:
    return obj["metadata"].get("labels") or {}


def annotations(obj: Object) -> dict[str, str]:
    return obj["metadata"].get("annotations") or {}


def dig(obj: Any, *path: str, default: Any = None) -> Any:
    """The value at `path` in nested dicts, or `default` if any part is absent or null."""
    for name in path:
        obj = obj.get(name) if isinstance(obj, dict) else None
    return default if obj is None else obj
