"""The resources that more than one part, demo or test uses."""

from wherry_lab.api import Resource

CONFIG_MAP = Resource("v1", "ConfigMap", "configmaps")
EVENT = Resource("v1", "Event", "events")
NAMESPACE = Resource("v1", "Namespace", "namespaces", namespaced=False)
NODE = Resource("v1", "Node", "nodes", namespaced=False)
POD = Resource("v1", "Pod", "pods")
PV = Resource("v1", "PersistentVolume", "persistentvolumes", namespaced=False)
PVC = Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
RESOURCE_QUOTA = Resource("v1", "ResourceQuota", "resourcequotas")
SECRET = Resource("v1", "Secret", "secrets")
SERVICE_ACCOUNT = Resource("v1", "ServiceAccount", "serviceaccounts")
LEASE = Resource("coordination.k8s.io/v1", "Lease", "leases")
JOB = Resource("batch/v1", "Job", "jobs")
CRON_JOB = Resource("batch/v1", "CronJob", "cronjobs")
NETWORK_POLICY = Resource("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies")
STORAGE_CLASS = Resource("storage.k8s.io/v1", "StorageClass", "storageclasses", namespaced=False)
CRD = Resource(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
    namespaced=False,
)

NETWORK = Resource(
    "k8s.cni.cncf.io/v1", "NetworkAttachmentDefinition", "network-attachment-definitions"
)
IMAGE = Resource("harvesterhci.io/v1beta1", "VirtualMachineImage", "virtualmachineimages")
DATA_VOLUME = Resource("cdi.kubevirt.io/v1beta1", "DataVolume", "datavolumes")
VM = Resource("kubevirt.io/v1", "VirtualMachine", "virtualmachines")
VMI = Resource("kubevirt.io/v1", "VirtualMachineInstance", "virtualmachineinstances")

_MIGRATION = "migration.harvesterhci.io/v1beta1"
VMWARE_SOURCE = Resource(_MIGRATION, "VmwareSource", "vmwaresources")
OPENSTACK_SOURCE = Resource(_MIGRATION, "OpenstackSource", "openstacksources")
OVA_SOURCE = Resource(_MIGRATION, "OvaSource", "ovasources")
IMPORT = Resource(_MIGRATION, "VirtualMachineImport", "virtualmachineimports")
PLAN = Resource("wherry.dev/v1alpha1", "ImportPlan", "importplans")
