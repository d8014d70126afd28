# mypy: disable-error-code="import-not-found, misc"
"""A Neutron mechanism driver with no data plane: Nova needs only to see its ports bound."""

from typing import Any

from neutron_lib.plugins.ml2.api import MechanismDriver


class Driver(MechanismDriver):
    def initialize(self) -> None:
        """There is nothing to set up."""

    def bind_port(self, context: Any) -> None:
        segment, *_ = context.segments_to_bind
        context.set_binding(segment["id"], "ovs", {"port_filter": False}, status="ACTIVE")
