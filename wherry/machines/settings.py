"""The operator's settings for machines."""

from pydantic import Field, PositiveFloat, PositiveInt

from wherry.settings import EnvSettings, Words


class MachineSettings(EnvSettings):
    survey_seconds: PositiveFloat | None = None
    machine_wait_seconds: PositiveFloat = 3600
    shutdown_seconds: PositiveInt = 120
    clones_per_storage: PositiveInt = 3
    listing_lag_seconds: PositiveFloat = 15
    nutanix_settle_seconds: PositiveFloat = 300
    detach_seconds: PositiveFloat = 600
    guest_tag: str = Field(default="kubemox", validation_alias="VIRTUAL_MACHINE_TAG")
    template_tag: str = Field(
        default="kubemox-template", validation_alias="VIRTUAL_MACHINE_TEMPLATE_TAG"
    )
    snapshot_wait_seconds: PositiveFloat = 600
    snapshot_namespaces: Words = frozenset({"default"})
