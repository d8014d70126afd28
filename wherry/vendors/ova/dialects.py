"""What OVF has no words for, and each hypervisor writes in its own way. Pure."""

from xml.etree.ElementTree import Element

from wherry.vendors.ova.storage import Item
from wherry.vendors.ova.text import is_true, number

# oVirt's BiosType: i440fx and q35 with BIOS, q35 with UEFI, and the same with secure boot.
_OVIRT_UEFI, _OVIRT_SECURE_BOOT = "2", "3"
_SECURE_BOOT = (
    "bootoptions.efisecurebootenabled",  # VMware
    "uefi.secureboot.enabled",
    "secure_boot",  # Nutanix
    "secureboot",  # XenCenter
)
_TPM = ("tpm.present", "tpm20.enabled", "vtpmenabled", "vtpm")


class Dialect:
    def __init__(self, system: Element, hardware: Element) -> None:
        self._system = system
        nutanix = list(system.iter("NtnxConfig"))
        xen = list(system.iter("VirtualSystemOtherConfigurationData"))
        self.is_nutanix, self.is_xen = bool(nutanix), bool(xen)
        self._settings = {
            option.get("key", "").lower(): option.get("value", "").lower()
            for option in (*hardware.findall("ExtraConfig"), *hardware.findall("Config"), *nutanix)
        }
        for option in xen:
            # XenCenter writes each of a VM's maps as one text, such as `firmware=uefi;order=cd`.
            if option.get("Name", "").lower() in ("hvm_boot_params", "platform"):
                for pair in option.findtext("Value", "").lower().split(";"):
                    key, _, value = pair.partition("=")
                    self._settings[key.strip()] = value.strip()

    @property
    def efi(self) -> bool:
        return (
            "efi" in (self._settings.get("firmware") or self._virtualbox("Firmware"))
            or self._any("uefi_boot", "secure_boot")
            or self._ovirt_bios in (_OVIRT_UEFI, _OVIRT_SECURE_BOOT)
        )

    @property
    def secure_boot(self) -> bool:
        return self._any(*_SECURE_BOOT) or self._ovirt_bios == _OVIRT_SECURE_BOOT

    @property
    def tpm(self) -> bool:
        """As a setting. VMware and oVirt write an item."""
        return self._any(*_TPM) or self._virtualbox("TrustedPlatformModule") not in ("", "none")

    def cores_per_socket(self, cpu: Item) -> int:
        """Each thread counts as a core."""
        given = self._settings | cpu
        cores = ("CoresPerSocket", "cpu_per_socket", "num_vcpus_per_socket", "cores-per-socket")
        product = 1
        for keys in (cores, ("threads_per_cpu", "num_threads_per_core")):
            if key := next((key for key in keys if given.get(key)), None):
                product *= number(given[key], key) or 1
        return product

    def virtualbox_macs(self) -> list[str | None]:
        """It writes one item for each enabled adapter, and keeps the MAC to its own section."""
        adapters = self._system.findall("Machine/Hardware/Network/Adapter")
        return [
            adapter.get("MACAddress") for adapter in adapters if is_true(adapter.get("enabled"))
        ]

    @property
    def _ovirt_bios(self) -> str | None:
        return self._system.findtext("BiosType")

    def _any(self, *keys: str) -> bool:
        return any(is_true(self._settings.get(key)) for key in keys)

    def _virtualbox(self, device: str) -> str:
        found = self._system.find(f"Machine/Hardware/{device}")
        return "" if found is None else found.get("type", "").lower()
