"""The network data of a VM, from which cloud-init gives it its static addresses."""

import json

import yaml

from wherry.errors import Permanent
from wherry.kube.client import Kube
from wherry.resources.models import SecretRef
from wherry.resources.objects import Object, dig
from wherry.resources.vino import NamespacedName
from wherry.settings import Settings
from wherry.vino.gotemplate.execute import MissingValue, Struct, render
from wherry.vino.gotemplate.parse import Template, TemplateError, parse
from wherry.vino.hosts import nodes, secrets
from wherry.vino.hosts.inventory import Inventory
from wherry.vino.hosts.spec import Interface, Network, Vm

_ETHERNET_MTU = 1500


async def load_templates(kube: Kube, settings: Settings, seen: Inventory) -> dict[str, Template]:
    """By the name of the set, for those that have one."""
    templates, referrer = {}, seen.marks.target.namespace
    for one in seen.layout.sets:
        if ref := one.network_data_template:
            found = await secrets.read_keys(kube, settings, ref, referrer, ["template"])
            try:
                templates[one.name] = parse(found["template"])
            except TemplateError as error:
                raise _bad(ref.name, error) from None
    return templates


def network_data(seen: Inventory, vm: Vm, template: Template | None, vnc_password: str) -> str:
    networks, domain = nodes.networks_of(seen, vm.node), nodes.domain_of(seen, vm, vnc_password)
    if template is None or vm.set.network_data_template is None:
        return _built_in(networks, domain)
    used = {interface.network for interface in vm.set.network_interfaces}
    try:
        try:
            text = render(template, _values(seen, vm, networks, domain))
        except MissingValue:
            # Upstream's sample looks up the VM's interface on every network, and it may have none.
            networks = [network for network in networks if network["name"] in used]
            text = render(template, _values(seen, vm, networks, domain))
    except TemplateError as error:
        raise _bad(vm.set.network_data_template.name, error) from None
    try:
        yaml.safe_load(text)
    # PyYAML lets the errors of its conversions through. Any message could quote the Secret.
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, RecursionError):
        raise _bad(vm.set.network_data_template.name, "its output is not valid YAML") from None
    return text


def _bad(secret: str, problem: object) -> Permanent:
    return Permanent("BadTemplate", f"the network data template in Secret {secret}: {problem}")


def _built_in(networks: list[Object], domain: Object) -> str:
    """OpenStack's network_data.json, which Metal3 puts on the config drive."""
    by_name = {network["name"]: network for network in networks}
    data: Object = {"links": [], "networks": [], "services": []}
    for interface in domain["interfaces"]:
        name, network = interface["name"], by_name[interface["network"]]
        link = {"id": name, "type": "phy", "ethernet_mac_address": interface["macAddress"]}
        mtu = {"mtu": interface.get("mtu", _ETHERNET_MTU)}
        data["links"].append(interface.get("options", {}) | link | mtu)
        address = {"ip_address": interface["ipAddress"], "netmask": interface["netMask"]}
        routes = {"routes": network.get("routes", [])}
        data["networks"].append({"id": name, "link": name, "type": "ipv4"} | address | routes)
        services = ({"type": "dns", "address": one} for one in network.get("dns_servers", []))
        data["services"] += [one for one in services if one not in data["services"]]
    return json.dumps(data, indent=2)


def _values(seen: Inventory, vm: Vm, networks: list[Object], domain: Object) -> Struct:
    """Under the names of upstream's Go fields."""
    specs = {network.name: network for network in seen.layout.networks}
    interfaces = [
        Struct(
            _interface(interface),
            IPAddress=allocated["ipAddress"],
            NetMask=allocated["netMask"],
            MACAddress=allocated["macAddress"],
        )
        for interface, allocated in zip(
            vm.set.network_interfaces, domain["interfaces"], strict=True
        )
    ]
    builder_domain = Struct(
        Name=vm.domain,
        Role=vm.set.name,
        BootMACAddress=domain["bootMACAddress"],
        EnableVNC=vm.set.enable_vnc,
        VNCPassword=domain.get("vncPassword", ""),
        Interfaces=interfaces,
    )
    node = Struct(
        Name=vm.set.name,
        Count=vm.set.count,
        BMHLabels=dict(vm.set.bmh_labels),
        NetworkInterfaces=[_interface(one) for one in vm.set.network_interfaces],
        RootDeviceName=vm.set.root_device_name,
        BootInterfaceName=vm.set.boot_interface_name,
        EnableVNC=vm.set.enable_vnc,
        DiskDrives=[_disk(one) for one in vm.set.disk_drives],
        NetworkDataTemplate=_reference(vm.set.network_data_template),
        LibvirtTemplateDefinition=_reference(vm.set.libvirt_template),
    )
    return Struct(
        builder_domain,
        BMHName=vm.host,
        Node=node,
        Networks=[_network(specs[network["name"]], network) for network in networks],
        BuilderDomain=builder_domain,
    )


def _reference(ref: SecretRef | NamespacedName | None) -> Struct:
    return Struct(Name=(ref and ref.name) or "", Namespace=(ref and ref.namespace) or "")


def _disk(disk: Object) -> Struct:
    size, sparse = (dig(disk, "options", key) for key in ("sizeGb", "sparse"))
    named = {key.title(): disk.get(key, "") for key in ("name", "type", "path")}
    return Struct(named, Options=Struct(SizeGB=size or 0, Sparse=bool(sparse)))


def _interface(interface: Interface) -> Struct:
    return Struct(
        Name=interface.name,
        Type=interface.type,
        NetworkName=interface.network,
        MTU=interface.mtu or _ETHERNET_MTU,
        Options=dict(interface.options),
    )


def _network(network: Network, allocated: Object) -> Struct:
    routes = [
        Struct({key.title(): route.get(key, "") for key in ("network", "netmask", "gateway")})
        for route in allocated.get("routes", [])
    ]
    return Struct(
        Name=network.name,
        SubNet=network.subnet,
        Type=network.type,
        DNSServers=list(network.dns_servers),
        Routes=routes,
        BridgeIP=allocated["bridgeIP"],
        BridgeMAC=allocated["bridgeMAC"],
        Range=Struct(Start=allocated["range"]["start"], Stop=allocated["range"]["stop"]),
        BridgeName=network.bridge_name,
        PhysicalInterface=network.physical_interface,
        MACPrefix=network.mac_prefix,
        LibvirtTemplate=network.libvirt_template,
        InstanceSubnetBitStep=network.instance_subnet_bit_step,
        StaticAllocationStart=network.static_allocation_start,
        StaticAllocationStop=network.static_allocation_stop,
        DHCPAllocationStart=network.dhcp_allocation_start,
        DHCPAllocationStop=network.dhcp_allocation_stop,
    )
