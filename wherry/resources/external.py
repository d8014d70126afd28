"""Kinds of Kubernetes itself and of the projects that VMs land on."""

from wherry.resources.kind import Kind

CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
EVENT = Kind("v1", "Event", "events")
NAMESPACE = Kind("v1", "Namespace", "namespaces", namespaced=False)
NODE = Kind("v1", "Node", "nodes", namespaced=False)
POD = Kind("v1", "Pod", "pods")
PVC = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
RESOURCE_QUOTA = Kind("v1", "ResourceQuota", "resourcequotas")
SECRET = Kind("v1", "Secret", "secrets")
LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases")
JOB = Kind("batch/v1", "Job", "jobs")
CRON_JOB = Kind("batch/v1", "CronJob", "cronjobs")
NETWORK_POLICY = Kind("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies")
STORAGE_CLASS = Kind("storage.k8s.io/v1", "StorageClass", "storageclasses", namespaced=False)
CRD = Kind(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
    namespaced=False,
)
_ADMISSION = "admissionregistration.k8s.io/v1"
ADMISSION_POLICY = Kind(
    _ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies", namespaced=False
)
ADMISSION_POLICY_BINDING = Kind(
    _ADMISSION,
    "ValidatingAdmissionPolicyBinding",
    "validatingadmissionpolicybindings",
    namespaced=False,
)

NETWORK = Kind(
    "k8s.cni.cncf.io/v1", "NetworkAttachmentDefinition", "network-attachment-definitions"
)
HARVESTER_IMAGE = Kind("harvesterhci.io/v1beta1", "VirtualMachineImage", "virtualmachineimages")
HARVESTER_SETTING = Kind("harvesterhci.io/v1beta1", "Setting", "settings", namespaced=False)
LONGHORN_VOLUME = Kind("longhorn.io/v1beta2", "Volume", "volumes")
DATA_VOLUME = Kind("cdi.kubevirt.io/v1beta1", "DataVolume", "datavolumes")
STORAGE_PROFILE = Kind(
    "cdi.kubevirt.io/v1beta1", "StorageProfile", "storageprofiles", namespaced=False
)
KUBEVIRT_VM = Kind("kubevirt.io/v1", "VirtualMachine", "virtualmachines")
KUBEVIRT_VMI = Kind("kubevirt.io/v1", "VirtualMachineInstance", "virtualmachineinstances")
SELF_SUBJECT_REVIEW = Kind(
    "authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews", namespaced=False
)
