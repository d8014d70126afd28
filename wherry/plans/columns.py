"""The headings of a sheet of VMs: those that a plan is made from, and those known to be idle."""

from collections.abc import Collection, Iterable
from enum import StrEnum

from wherry.plans.tables import key


class SurveyColumn(StrEnum):
    """What `wherry vms -o csv` writes, in order."""

    NAME = "VM"
    WAVE = "Wave"
    TARGET_NAME = "Target name"
    TARGET_NAMESPACE = "Target namespace"
    FOLDER = "Folder"
    POWER = "Power"
    GUEST_OS = "Guest OS"
    FIRMWARE = "Firmware"
    CPUS = "CPUs"
    MEMORY = "Memory MiB"
    PROVISIONED = "Provisioned MiB"
    USED = "Used MiB"
    HOST = "Host"
    NETWORKS = "Networks"
    DATASTORES = "Datastores"
    TEMPLATE = "Template"
    WARM = "Can go warm"
    MOVED = "Already moved"
    NEW_VM = "New VM"
    BLOCKERS = "Blockers"
    WARM_BLOCKERS = "Warm blockers"


# RVTools writes the vInfo... forms when it is told to use database column names.
HEADINGS = {
    "name": ("vm", "vmname", "name", "virtualmachine", "virtualmachinename", "vinfovmname"),
    "wave": ("wave", "migrationwave"),
    "folder": ("folder", "vinfofolder"),
    "targetName": ("targetname",),
    "targetNamespace": ("targetnamespace",),
    "storageClass": ("storageclass",),
    "template": ("template", "vinfotemplate"),
    "placeholder": ("srmplaceholder", "vinfosrmplaceholder"),
    "datacenter": ("datacenter", "vinfodatacenter"),
    "vcenter": ("visdkserver", "vinfovisdkserver"),
    "power": ("powerstate", "vinfopowerstate"),
    "warm": (key(SurveyColumn.WARM),),
    "moved": (key(SurveyColumn.MOVED),),
    "blockers": (key(SurveyColumn.BLOCKERS),),
}
"""The keys of the headings that each column may have."""

_SURVEY = frozenset(map(key, SurveyColumn))
# Without the digits that number its networks, boot devices and the like.
_VINFO = """
    activememory annotation bootbiossetup bootdelay bootrequired bootretrydelay bootretryenabled
    cbt changeversion cluster clusterinvariant clusterrule clusterrulename clusterrulenames
    clusterrules configstatus connectionstate consolidationneeded cpus creationdate
    customizationinfo dasprotection disks dnsname efisecureboot enableuuid firmware
    fixedpassthruhotplug folderid ftbandwidth ftlatency ftrole ftseclatency ftstate
    guestdetaileddata gueststate haisolationresponse harestartpriority havmmonitoring heartbeat
    host hwtarget hwupgradepolicy hwupgradestatus hwversion inusemb inusemib latencysensitivity
    logdirectory memory minrequiredevcmodekey network nics nummonitors opnotificationtimeout
    osaccordingtotheconfigurationfile osaccordingtothevmwaretools overallcpureadiness path poweron
    primaryipaddress provisionedmb provisionedmib rebootpoweroff resourcepool smbiosuuid
    snapshotdirectory suspenddirectory suspendedtomemory suspendinterval suspendtime
    totaldiskcapacitymib unsharedmb unsharedmib vapp videoramkb videoramkib visdkapiversion
    visdkservertype visdkuuid vmfailoverinprogress vmid vmuuid
"""


def unexpected(headings: Iterable[str], found: Collection[str]) -> list[str]:
    """Those of `headings` that neither the survey nor RVTools wrote, going by the columns found."""
    survey = _SURVEY if {"warm", "moved", "blockers"} & set(found) else ()
    vinfo = _VINFO.split() if {"power", "vcenter"} & set(found) else ()
    return [
        heading
        for heading in headings
        if key(heading) not in survey and not key(heading).startswith("vinfo")
        if key(heading).rstrip("0123456789") not in vinfo
    ]
