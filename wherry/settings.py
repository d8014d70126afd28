"""The operator's settings, read from `WHERRY_*` environment variables."""

import shlex
from pathlib import Path
from string import Formatter
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ByteSize,
    Field,
    PositiveFloat,
    PositiveInt,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

_NBD_PLACEHOLDERS = (
    "socket",
    "server",
    "port",
    "thumbprint",
    "user",
    "password_file",
    "vm",
    "snapshot",
    "file",
)


def _split(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _nbd_command(value: Any) -> Any:
    words = shlex.split(value) if isinstance(value, str) else value
    used = {name for word in words for _, name, _, _ in Formatter().parse(word) if name is not None}
    if words and not {"socket"} <= used <= set(_NBD_PLACEHOLDERS):
        known = ", ".join(f"{{{name}}}" for name in _NBD_PLACEHOLDERS)
        raise ValueError(f"must use {{socket}}, and no other placeholders than {known}")
    return words


Words = Annotated[frozenset[str], NoDecode, BeforeValidator(_split)]


class EnvSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="WHERRY_", env_ignore_empty=True, frozen=True)


class TransferPodOptions(BaseModel, alias_generator=to_camel, extra="forbid", frozen=True):
    """Each is the field of a pod's spec, or of its container's, with that name."""

    node_selector: dict[str, str] = {}
    affinity: dict[str, Any] = {}
    tolerations: list[dict[str, Any]] = []
    priority_class_name: str = ""
    image_pull_secrets: list[dict[str, str]] = []
    security_context: dict[str, Any] = {}
    resources: dict[str, Any] = {}


class OperatorFiles(BaseModel, alias_generator=to_camel, extra="forbid", frozen=True):
    """Files for a conversion pod: in a claim of the import's namespace, or in an image."""

    claim_name: str = ""
    image: str = ""

    @model_validator(mode="after")
    def _has_one(self) -> Self:
        if bool(self.claim_name) == bool(self.image):
            raise ValueError("needs either claimName or image")
        return self

    def volume_source(self) -> dict[str, Any]:
        claim = {"persistentVolumeClaim": {"claimName": self.claim_name, "readOnly": True}}
        return {"image": {"reference": self.image}} if self.image else claim


class ConversionPodOptions(BaseModel, alias_generator=to_camel, extra="forbid", frozen=True):
    """In all else it is like the transfer pod, whose volumes it must reach."""

    packages: OperatorFiles | None = None
    virtio_win: OperatorFiles | None = None
    resources: dict[str, Any] = {}


class Settings(EnvSettings):
    """Settings of every workflow. docs/configuration.md explains each."""

    task_queue: str = "wherry"
    system_namespace: str = "wherry-system"
    kinds: Words = frozenset()
    shared_namespaces: Words = frozenset()
    network_namespaces: Words = frozenset({"*"})
    allow_loopback_urls: bool = False

    resync_seconds: PositiveFloat = 30
    heartbeat_seconds: PositiveFloat = 30
    waiting_heartbeat_seconds: PositiveFloat = 22
    worker_lost_seconds: PositiveFloat = 300
    retry_seconds: PositiveFloat = 1800
    poll_seconds: PositiveFloat = 2

    spool_dir: Path = Field(default_factory=lambda: Path.home() / ".local/state/wherry/spool")
    spool_limit: ByteSize | None = None
    sweep_seconds: PositiveFloat = 300
    export_attempts: PositiveInt = 4

    default_transfer: Literal["Image", "Direct"] = "Image"
    transfer_image: str = ""
    transfer_pod: TransferPodOptions = TransferPodOptions()
    conversion_image: str = ""
    conversion_pod: ConversionPodOptions = ConversionPodOptions()
    snapshot_seconds: PositiveFloat = 3600
    nbd_command: Annotated[tuple[str, ...], NoDecode, BeforeValidator(_nbd_command)] = ()

    bind: str = "127.0.0.1"
    disk_port: int = 8080
    disk_url: str | None = None
    health_port: int | None = None
    metrics_port: int | None = None
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"

    def may_name(self, theirs: str | None, home: str | None) -> bool:
        """Whether a message in `home` may name an object of `theirs`, or use its network."""
        return home in (None, theirs) or bool(self.network_namespaces & {theirs, "*"})
