"""The new VM's interfaces, from the source's NICs and the mappings that they use. Pure."""

from collections import Counter
from collections.abc import Iterator

from wherry.contracts.sources import SourceNic, SourceVm
from wherry.imports import drivers
from wherry.resources.findings import Finding
from wherry.resources.imports import ImportSpec, NetworkMapping, NicModel
from wherry.resources.objects import Object
from wherry.util.names import did_you_mean, digest


def used_mappings(vm: SourceVm, spec: ImportSpec) -> list[NetworkMapping]:
    """A plan shares its mappings among all its VMs, so one that this VM has no use for is fine."""
    names = {mapping.source_network for nic in vm.nics if (mapping := mapping_for(nic, spec))}
    return [mapping for mapping in spec.network_mapping if mapping.source_network in names]


def networking(
    vm: SourceVm, spec: ImportSpec, namespace: str
) -> tuple[list[Object], list[Object], list[Finding]]:
    """KubeVirt's `interfaces` and `networks`, and how they differ from the source's."""
    interfaces: list[Object] = []
    networks: list[Object] = []
    findings: list[Finding] = []
    unmapped: list[SourceNic] = []
    default = spec.default_network_interface_model
    for nic in vm.nics:
        if (mapping := mapping_for(nic, spec)) is None:
            unmapped.append(nic)
            continue
        name, network = f"migrated-{len(interfaces)}", mapping.destination_network
        model = mapping.network_interface_model or _model(vm, nic, spec, nic.model or default)
        interface: Object = {"name": name, "bridge": {}, "model": model}
        if nic.mac:
            interface["macAddress"] = nic.mac
        if not nic.connected:
            interface["state"] = "down"
            message = f"{_named(nic)} is disconnected at the source"
            findings.append(
                Finding.warning("NicDisconnected", message, "set its state to up to use it")
            )
        interfaces.append(interface)
        qualified = network if "/" in network else f"{namespace}/{network}"
        networks.append({"name": name, "multus": {"networkName": qualified}})
        findings += drivers.nic_findings(vm, nic, model, is_converted=bool(spec.convert_guest))
    if unmapped or not interfaces:
        nic = next(iter(unmapped), SourceNic(network=""))
        model = _model(vm, nic, spec, (nic.model or default) if default == "virtio" else default)
        interfaces.append({"name": "pod-network", "masquerade": {}, "model": model})
        if spec.convert_guest and nic.mac:
            interfaces[-1]["macAddress"] = nic.mac
        networks.append({"name": "pod-network", "pod": {}})
        findings += drivers.nic_findings(vm, nic, model, is_converted=bool(spec.convert_guest))
    findings += _mapping_findings(vm, spec, unmapped)
    return interfaces, networks, list(dict.fromkeys(findings))


def with_macs(vm: SourceVm, key: str) -> SourceVm:
    """A converted guest knows its NICs by their MACs, so these must be settled before it."""
    # 02 begins the addresses that anyone may assign.
    made_up = (bytes.fromhex("02" + digest(f"{key} {n}", length=10)) for n in range(len(vm.nics)))
    nics = [
        nic.model_copy(update={"mac": nic.mac or mac.hex(":")})
        for nic, mac in zip(vm.nics, made_up, strict=True)
    ]
    return vm.model_copy(update={"nics": nics})


def with_earlier_addresses(vm: SourceVm, earlier: SourceVm) -> SourceVm:
    """A source reports none for a VM that someone has shut down since."""
    if any(nic.addresses for nic in vm.nics):
        return vm
    fields = {"addresses", "gateway", "name_servers"}
    known = {nic.mac: nic.model_dump(include=fields, by_alias=False) for nic in earlier.nics}
    nics = [nic.model_copy(update=known.get(nic.mac)) for nic in vm.nics]
    return vm.model_copy(update={"nics": nics})


def _model(vm: SourceVm, nic: SourceNic, spec: ImportSpec, nearest: NicModel) -> NicModel:
    if spec.convert_guest:
        return spec.default_network_interface_model
    return drivers.nic_model(vm, nic, nearest)


def mapping_for(nic: SourceNic, spec: ImportSpec) -> NetworkMapping | None:
    exact = [mapping for mapping in spec.network_mapping if mapping.source_network == nic.network]
    by_path = [
        mapping
        for mapping in spec.network_mapping
        if mapping.source_network.endswith(f"/{nic.network}")
    ]
    return next(iter(exact + by_path), None)


def _mapping_findings(
    vm: SourceVm, spec: ImportSpec, unmapped: list[SourceNic]
) -> Iterator[Finding]:
    used = Counter(mapping.source_network for mapping in used_mappings(vm, spec))
    for network in (name for name, count in used.items() if count > 1):
        message = f"source network {network!r} is mapped more than once"
        yield Finding.error("DuplicateMapping", message, "keep one mapping")
    unused = [
        mapping.source_network
        for mapping in spec.network_mapping
        if mapping.source_network not in used
    ]
    if unmapped and unused and not spec.skip_preflight_checks:
        # Most likely a misspelt name, which would put the VM on the pod network with a new MAC.
        networks = ", ".join(dict.fromkeys(repr(nic.network) for nic in unmapped))
        # A plan's shared mapping has many that this VM does not use, and most are right.
        guesses = {
            name: did_you_mean(name, (nic.network for nic in unmapped)) for name in unused[:50]
        }
        suspects = [name for name, near in guesses.items() if near] or list(guesses)
        missing = ", ".join(map(repr, suspects[:5]))
        message = f"source network {missing} not found on {vm.name}, and no mapping has {networks}"
        remedy = "fix networkMapping, or set skipPreflightChecks if that is meant"
        if near := guesses[suspects[0]]:
            remedy = f"{near} If not, {remedy}"
        yield Finding.error("SourceNetworkNotFound", message, remedy)
    # A VM can have only one interface on the pod network.
    for index, nic in enumerate(unmapped):
        loss = "where a static address is of no use" if spec.convert_guest else "with a new MAC"
        fate = "is left out" if index else f"joins the pod network {loss}"
        yield Finding.warning(
            "NicDropped" if index else "NicUnmapped",
            f"{_named(nic)} has no mapping, and {fate}",
            "add the network to networkMapping",
        )


def _named(nic: SourceNic) -> str:
    return f"the NIC {nic.mac + ' ' if nic.mac else ''}on network {nic.network!r}"
