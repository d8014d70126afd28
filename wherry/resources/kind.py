"""How a kind is declared, and a reference to one of its objects."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from pydantic import BaseModel

from wherry.resources.models import Model
from wherry.resources.objects import Object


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
    scalable: bool = False
    """It has `spec.replicas`, `status.replicas` and `status.selector`, for `kubectl scale`."""


@dataclass(frozen=True)
class Kind:
    api_version: str
    kind: str
    plural: str
    namespaced: bool = True
    schema: Schema | None = field(default=None, compare=False)
    """None for another project's kind: its CRD is never installed, and Events carry our news."""
    features: tuple[str, ...] = field(default=(), compare=False)
    """Those that have the starter watch it. Their roles may read it and write its status."""
    cli_name: str | None = field(default=None, compare=False)
    """Makes its objects jobs of `wherry list`, `status` and `cancel`, as in `plan/estate`."""
    is_finished: Callable[[Object], bool] = field(default=lambda _: False, compare=False)
    """Whether an object's work has ended, well or not, so that it needs no run."""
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
