apiVersion: v1
kind: ServiceAccount
metadata: {name: wherry-worker, namespace: wherry-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: wherry-starter, namespace: wherry-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wherry-worker-import
  labels: {wherry.dev/lifecycle: import}
rules:
- apiGroups: ['']
  resources: [configmaps]
  verbs: [get, create, patch, delete]
- apiGroups: [cdi.kubevirt.io]
  resources: [datavolumes]
  verbs: [get, list, watch, create, delete]
- apiGroups: ['']
  resources: [events]
  verbs: [get, create, update, list]
- apiGroups: [wherry.dev]
  resources: [importplans]
  verbs: [get, list, watch, update]
- apiGroups: [wherry.dev]
  resources: [importplans/status]
  verbs: [update]
- apiGroups: ['']
  resources: [namespaces]
  verbs: [get, list]
- apiGroups: [k8s.cni.cncf.io]
  resources: [network-attachment-definitions]
  verbs: [get, list]
- apiGroups: [networking.k8s.io]
  resources: [networkpolicies]
  verbs: [get, create]
- apiGroups: ['']
  resources: [nodes]
  verbs: [list]
- apiGroups: [migration.harvesterhci.io]
  resources: [openstacksources]
  verbs: [get, list, watch]
- apiGroups: [migration.harvesterhci.io]
  resources: [openstacksources/status]
  verbs: [update]
- apiGroups: [migration.harvesterhci.io]
  resources: [ovasources]
  verbs: [get, list, watch]
- apiGroups: [migration.harvesterhci.io]
  resources: [ovasources/status]
  verbs: [update]
- apiGroups: ['']
  resources: [persistentvolumeclaims]
  verbs: [get, list, watch, create, delete]
- apiGroups: ['']
  resources: [pods]
  verbs: [get, list, watch, create, delete]
- apiGroups: ['']
  resources: [pods/log]
  verbs: [get]
- apiGroups: ['']
  resources: [resourcequotas]
  verbs: [list]
- apiGroups: ['']
  resources: [secrets]
  verbs: [get, create, delete]
- apiGroups: [harvesterhci.io]
  resources: [settings]
  verbs: [get]
- apiGroups: [storage.k8s.io]
  resources: [storageclasses]
  verbs: [get, list]
- apiGroups: [cdi.kubevirt.io]
  resources: [storageprofiles]
  verbs: [get]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingadmissionpolicies]
  verbs: [get]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingadmissionpolicybindings]
  verbs: [get]
- apiGroups: [harvesterhci.io]
  resources: [virtualmachineimages]
  verbs: [get, list, watch, create, delete]
- apiGroups: [migration.harvesterhci.io]
  resources: [virtualmachineimports]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [migration.harvesterhci.io]
  resources: [virtualmachineimports/status]
  verbs: [update]
- apiGroups: [kubevirt.io]
  resources: [virtualmachineinstances]
  verbs: [get, list, watch]
- apiGroups: [kubevirt.io]
  resources: [virtualmachines]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [migration.harvesterhci.io]
  resources: [vmwaresources]
  verbs: [get, list, watch]
- apiGroups: [migration.harvesterhci.io]
  resources: [vmwaresources/status]
  verbs: [update]
- apiGroups: [longhorn.io]
  resources: [volumes]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wherry-worker-import
  labels: {wherry.dev/lifecycle: import}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wherry-worker-import}
subjects:
- {kind: ServiceAccount, name: wherry-worker, namespace: wherry-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wherry-starter-import
  labels: {wherry.dev/lifecycle: import}
rules:
- apiGroups: ['']
  resources: [events]
  verbs: [get, create, update]
- apiGroups: [wherry.dev]
  resources: [importplans]
  verbs: [get, list, watch]
- apiGroups: [wherry.dev]
  resources: [importplans/status]
  verbs: [update]
- apiGroups: [migration.harvesterhci.io]
  resources: [openstacksources]
  verbs: [get, list, watch]
- apiGroups: [migration.harvesterhci.io]
  resources: [openstacksources/status]
  verbs: [update]
- apiGroups: [migration.harvesterhci.io]
  resources: [ovasources]
  verbs: [get, list, watch]
- apiGroups: [migration.harvesterhci.io]
  resources: [ovasources/status]
  verbs: [update]
- apiGroups: [migration.harvesterhci.io]
  resources: [virtualmachineimports]
  verbs: [get, list, watch]
- apiGroups: [migration.harvesterhci.io]
  resources: [virtualmachineimports/status]
  verbs: [update]
- apiGroups: [migration.harvesterhci.io]
  resources: [vmwaresources]
  verbs: [get, list, watch]
- apiGroups: [migration.harvesterhci.io]
  resources: [vmwaresources/status]
  verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wherry-starter-import
  labels: {wherry.dev/lifecycle: import}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wherry-starter-import}
subjects:
- {kind: ServiceAccount, name: wherry-starter, namespace: wherry-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: wherry-worker-import
  namespace: wherry-system
  labels: {wherry.dev/lifecycle: import}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: ['']
  resources: [secrets]
  verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: wherry-worker-import
  namespace: wherry-system
  labels: {wherry.dev/lifecycle: import}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: wherry-worker-import}
subjects:
- {kind: ServiceAccount, name: wherry-worker, namespace: wherry-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wherry-worker-import-jobs
  labels: {wherry.dev/lifecycle: import-jobs}
rules:
- apiGroups: [batch]
  resources: [cronjobs]
  verbs: [get]
- apiGroups: ['']
  resources: [events]
  verbs: [get, create, update]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wherry-worker-import-jobs
  labels: {wherry.dev/lifecycle: import-jobs}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wherry-worker-import-jobs}
subjects:
- {kind: ServiceAccount, name: wherry-worker, namespace: wherry-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wherry-starter-import-jobs
  labels: {wherry.dev/lifecycle: import-jobs}
rules:
- apiGroups: ['']
  resources: [events]
  verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wherry-starter-import-jobs
  labels: {wherry.dev/lifecycle: import-jobs}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wherry-starter-import-jobs}
subjects:
- {kind: ServiceAccount, name: wherry-starter, namespace: wherry-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wherry-worker-migration
  labels: {wherry.dev/lifecycle: migration}
rules:
- apiGroups: ['']
  resources: [events]
  verbs: [get, create, update, list]
- apiGroups: [wherry.dev]
  resources: [livemigrations]
  verbs: [get, list, watch, update]
- apiGroups: [wherry.dev]
  resources: [livemigrations/status]
  verbs: [update]
- apiGroups: [wherry.dev]
  resources: [nodeevacuations]
  verbs: [get, list, watch, update]
- apiGroups: [wherry.dev]
  resources: [nodeevacuations/status]
  verbs: [update]
- apiGroups: ['']
  resources: [nodes]
  verbs: [get, update]
- apiGroups: ['']
  resources: [persistentvolumeclaims]
  verbs: [get]
- apiGroups: ['']
  resources: [pods]
  verbs: [get]
- apiGroups: [kubevirt.io]
  resources: [virtualmachineinstancemigrations]
  verbs: [get, list, watch, create, delete]
- apiGroups: [kubevirt.io]
  resources: [virtualmachineinstances]
  verbs: [get, list, watch]
- apiGroups: [virt.virtink.smartx.com]
  resources: [virtualmachinemigrations]
  verbs: [get, list]
- apiGroups: [kubevirt.io]
  resources: [virtualmachines]
  verbs: [get]
- apiGroups: [proxmox.alperen.cloud]
  resources: [virtualmachines]
  verbs: [get, list]
- apiGroups: [virt.virtink.smartx.com]
  resources: [virtualmachines]
  verbs: [get, list, watch]
- apiGroups: [virt.virtink.smartx.com]
  resources: [virtualmachines/status]
  verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wherry-worker-migration
  labels: {wherry.dev/lifecycle: migration}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wherry-worker-migration}
subjects:
- {kind: ServiceAccount, name: wherry-worker, namespace: wherry-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wherry-starter-migration
  labels: {wherry.dev/lifecycle: migration}
rules:
- apiGroups: ['']
  resources: [events]
  verbs: [get, create, update]
- apiGroups: [wherry.dev]
  resources: [livemigrations]
  verbs: [get, list, watch]
- apiGroups: [wherry.dev]
  resources: [livemigrations/status]
  verbs: [update]
- apiGroups: [wherry.dev]
  resources: [nodeevacuations]
  verbs: [get, list, watch]
- apiGroups: [wherry.dev]
  resources: [nodeevacuations/status]
  verbs: [update]
- apiGroups: [virt.virtink.smartx.com]
  resources: [virtualmachines]
  verbs: [get, list, watch]
- apiGroups: [virt.virtink.smartx.com]
  resources: [virtualmachines/status]
  verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wherry-starter-migration
  labels: {wherry.dev/lifecycle: migration}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wherry-starter-migration}
subjects:
- {kind: ServiceAccount, name: wherry-starter, namespace: wherry-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: wherry-worker-migration
  namespace: wherry-system
  labels: {wherry.dev/lifecycle: migration}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: wherry-worker-migration
  namespace: wherry-system
  labels: {wherry.dev/lifecycle: migration}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: wherry-worker-migration}
subjects:
- {kind: ServiceAccount, name: wherry-worker, namespace: wherry-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wherry-worker-virtink
  labels: {wherry.dev/lifecycle: virtink}
rules:
- apiGroups: ['']
  resources: [events]
  verbs: [get, create, update, list]
- apiGroups: [wherry.dev]
  resources: [livemigrations]
  verbs: [get, list]
- apiGroups: [wherry.dev]
  resources: [nodeevacuations]
  verbs: [get]
- apiGroups: ['']
  resources: [persistentvolumeclaims]
  verbs: [get]
- apiGroups: ['']
  resources: [pods]
  verbs: [get]
- apiGroups: [virt.virtink.smartx.com]
  resources: [virtualmachinemigrations]
  verbs: [get, list, watch]
- apiGroups: [virt.virtink.smartx.com]
  resources: [virtualmachinemigrations/status]
  verbs: [update]
- apiGroups: [virt.virtink.smartx.com]
  resources: [virtualmachines]
  verbs: [get, list, watch]
- apiGroups: [virt.virtink.smartx.com]
  resources: [virtualmachines/status]
  verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wherry-worker-virtink
  labels: {wherry.dev/lifecycle: virtink}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wherry-worker-virtink}
subjects:
- {kind: ServiceAccount, name: wherry-worker, namespace: wherry-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wherry-starter-virtink
  labels: {wherry.dev/lifecycle: virtink}
rules:
- apiGroups: ['']
  resources: [events]
  verbs: [get, create, update]
- apiGroups: [virt.virtink.smartx.com]
  resources: [virtualmachinemigrations]
  verbs: [get, list, watch]
- apiGroups: [virt.virtink.smartx.com]
  resources: [virtualmachinemigrations/status]
  verbs: [update]
- apiGroups: [virt.virtink.smartx.com]
  resources: [virtualmachines]
  verbs: [get, list, watch]
- apiGroups: [virt.virtink.smartx.com]
  resources: [virtualmachines/status]
  verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wherry-starter-virtink
  labels: {wherry.dev/lifecycle: virtink}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wherry-starter-virtink}
subjects:
- {kind: ServiceAccount, name: wherry-starter, namespace: wherry-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: wherry-worker-virtink
  namespace: wherry-system
  labels: {wherry.dev/lifecycle: virtink}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: wherry-worker-virtink
  namespace: wherry-system
  labels: {wherry.dev/lifecycle: virtink}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: wherry-worker-virtink}
subjects:
- {kind: ServiceAccount, name: wherry-worker, namespace: wherry-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wherry-worker-proxmox
  labels: {wherry.dev/lifecycle: proxmox}
rules:
- apiGroups: [proxmox.alperen.cloud]
  resources: [containers]
  verbs: [get, list, watch, update]
- apiGroups: [proxmox.alperen.cloud]
  resources: [containers/status]
  verbs: [update]
- apiGroups: ['']
  resources: [events]
  verbs: [get, create, update]
- apiGroups: [proxmox.alperen.cloud]
  resources: [proxmoxconnections]
  verbs: [get, list, watch, update]
- apiGroups: [proxmox.alperen.cloud]
  resources: [proxmoxconnections/status]
  verbs: [update]
- apiGroups: ['']
  resources: [secrets]
  verbs: [get]
- apiGroups: [proxmox.alperen.cloud]
  resources: [storagedownloadurls]
  verbs: [get, list, watch, update]
- apiGroups: [proxmox.alperen.cloud]
  resources: [storagedownloadurls/status]
  verbs: [update]
- apiGroups: [proxmox.alperen.cloud]
  resources: [virtualmachines]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [proxmox.alperen.cloud]
  resources: [virtualmachines/status]
  verbs: [update]
- apiGroups: [proxmox.alperen.cloud]
  resources: [virtualmachinesets]
  verbs: [get, list, watch, update]
- apiGroups: [proxmox.alperen.cloud]
  resources: [virtualmachinesets/status]
  verbs: [update]
- apiGroups: [proxmox.alperen.cloud]
  resources: [virtualmachinesnapshotpolicies]
  verbs: [get, list, watch, update]
- apiGroups: [proxmox.alperen.cloud]
  resources: [virtualmachinesnapshotpolicies/status]
  verbs: [update]
- apiGroups: [proxmox.alperen.cloud]
  resources: [virtualmachinesnapshots]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [proxmox.alperen.cloud]
  resources: [virtualmachinesnapshots/status]
  verbs: [update]
- apiGroups: [proxmox.alperen.cloud]
  resources: [virtualmachinetemplates]
  verbs: [get, list, watch, update]
- apiGroups: [proxmox.alperen.cloud]
  resources: [virtualmachinetemplates/status]
  verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wherry-worker-proxmox
  labels: {wherry.dev/lifecycle: proxmox}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wherry-worker-proxmox}
subjects:
- {kind: ServiceAccount, name: wherry-worker, namespace: wherry-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wherry-starter-proxmox
  labels: {wherry.dev/lifecycle: proxmox}
rules:
- apiGroups: [proxmox.alperen.cloud]
  resources: [containers]
  verbs: [get, list, watch]
- apiGroups: [proxmox.alperen.cloud]
  resources: [containers/status]
  verbs: [update]
- apiGroups: ['']
  resources: [events]
  verbs: [get, create, update]
- apiGroups: [proxmox.alperen.cloud]
  resources: [proxmoxconnections]
  verbs: [get, list, watch]
- apiGroups: [proxmox.alperen.cloud]
  resources: [proxmoxconnections/status]
  verbs: [update]
- apiGroups: [proxmox.alperen.cloud]
  resources: [storagedownloadurls]
  verbs: [get, list, watch]
- apiGroups: [proxmox.alperen.cloud]
  resources: [storagedownloadurls/status]
  verbs: [update]
- apiGroups: [proxmox.alperen.cloud]
  resources: [virtualmachines]
  verbs: [get, list, watch]
- apiGroups: [proxmox.alperen.cloud]
  resources: [virtualmachines/status]
  verbs: [update]
- apiGroups: [proxmox.alperen.cloud]
  resources: [virtualmachinesets]
  verbs: [get, list, watch]
- apiGroups: [proxmox.alperen.cloud]
  resources: [virtualmachinesets/status]
  verbs: [update]
- apiGroups: [proxmox.alperen.cloud]
  resources: [virtualmachinesnapshotpolicies]
  verbs: [get, list, watch]
- apiGroups: [proxmox.alperen.cloud]
  resources: [virtualmachinesnapshotpolicies/status]
  verbs: [update]
- apiGroups: [proxmox.alperen.cloud]
  resources: [virtualmachinesnapshots]
  verbs: [get, list, watch]
- apiGroups: [proxmox.alperen.cloud]
  resources: [virtualmachinesnapshots/status]
  verbs: [update]
- apiGroups: [proxmox.alperen.cloud]
  resources: [virtualmachinetemplates]
  verbs: [get, list, watch]
- apiGroups: [proxmox.alperen.cloud]
  resources: [virtualmachinetemplates/status]
  verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wherry-starter-proxmox
  labels: {wherry.dev/lifecycle: proxmox}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wherry-starter-proxmox}
subjects:
- {kind: ServiceAccount, name: wherry-starter, namespace: wherry-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: wherry-worker-proxmox
  namespace: wherry-system
  labels: {wherry.dev/lifecycle: proxmox}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: wherry-worker-proxmox
  namespace: wherry-system
  labels: {wherry.dev/lifecycle: proxmox}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: wherry-worker-proxmox}
subjects:
- {kind: ServiceAccount, name: wherry-worker, namespace: wherry-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wherry-worker-nutanix
  labels: {wherry.dev/lifecycle: nutanix}
rules:
- apiGroups: ['']
  resources: [events]
  verbs: [get, create, update]
- apiGroups: [config.openshift.io]
  resources: [infrastructures]
  verbs: [get]
- apiGroups: [machine.openshift.io]
  resources: [machines]
  verbs: [get, list, watch, update]
- apiGroups: [machine.openshift.io]
  resources: [machines/status]
  verbs: [update]
- apiGroups: ['']
  resources: [nodes]
  verbs: [get, list, update, delete]
- apiGroups: ['']
  resources: [pods]
  verbs: [list]
- apiGroups: ['']
  resources: [pods/eviction]
  verbs: [create]
- apiGroups: ['']
  resources: [secrets]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wherry-worker-nutanix
  labels: {wherry.dev/lifecycle: nutanix}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wherry-worker-nutanix}
subjects:
- {kind: ServiceAccount, name: wherry-worker, namespace: wherry-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wherry-starter-nutanix
  labels: {wherry.dev/lifecycle: nutanix}
rules:
- apiGroups: ['']
  resources: [events]
  verbs: [get, create, update]
- apiGroups: [machine.openshift.io]
  resources: [machines]
  verbs: [get, list, watch]
- apiGroups: [machine.openshift.io]
  resources: [machines/status]
  verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wherry-starter-nutanix
  labels: {wherry.dev/lifecycle: nutanix}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wherry-starter-nutanix}
subjects:
- {kind: ServiceAccount, name: wherry-starter, namespace: wherry-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: wherry-worker-nutanix
  namespace: wherry-system
  labels: {wherry.dev/lifecycle: nutanix}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: wherry-worker-nutanix
  namespace: wherry-system
  labels: {wherry.dev/lifecycle: nutanix}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: wherry-worker-nutanix}
subjects:
- {kind: ServiceAccount, name: wherry-worker, namespace: wherry-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wherry-worker-vino
  labels: {wherry.dev/lifecycle: vino}
rules:
- apiGroups: [metal3.io]
  resources: [baremetalhosts]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: ['']
  resources: [configmaps]
  verbs: [get, create, update, delete]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get]
- apiGroups: [apps]
  resources: [daemonsets]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: ['']
  resources: [events]
  verbs: [get, create, update, list]
- apiGroups: [airship.airshipit.org]
  resources: [ippools]
  verbs: [get, list, watch, create, update]
- apiGroups: [airship.airshipit.org]
  resources: [ippools/status]
  verbs: [update]
- apiGroups: ['']
  resources: [namespaces]
  verbs: [get]
- apiGroups: ['']
  resources: [nodes]
  verbs: [get, list, update]
- apiGroups: ['']
  resources: [pods]
  verbs: [list, watch, delete]
- apiGroups: ['']
  resources: [secrets]
  verbs: [get, create, update, delete]
- apiGroups: [airship.airshipit.org]
  resources: [vinoes]
  verbs: [get, list, watch, update]
- apiGroups: [airship.airshipit.org]
  resources: [vinoes/status]
  verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wherry-worker-vino
  labels: {wherry.dev/lifecycle: vino}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wherry-worker-vino}
subjects:
- {kind: ServiceAccount, name: wherry-worker, namespace: wherry-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wherry-starter-vino
  labels: {wherry.dev/lifecycle: vino}
rules:
- apiGroups: [metal3.io]
  resources: [baremetalhosts]
  verbs: [list, watch]
- apiGroups: ['']
  resources: [configmaps]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [daemonsets]
  verbs: [list, watch]
- apiGroups: ['']
  resources: [events]
  verbs: [get, create, update]
- apiGroups: [airship.airshipit.org]
  resources: [ippools]
  verbs: [get, list, watch]
- apiGroups: [airship.airshipit.org]
  resources: [ippools/status]
  verbs: [update]
- apiGroups: ['']
  resources: [nodes]
  verbs: [list, watch]
- apiGroups: [airship.airshipit.org]
  resources: [vinoes]
  verbs: [get, list, watch]
- apiGroups: [airship.airshipit.org]
  resources: [vinoes/status]
  verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wherry-starter-vino
  labels: {wherry.dev/lifecycle: vino}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wherry-starter-vino}
subjects:
- {kind: ServiceAccount, name: wherry-starter, namespace: wherry-system}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: wherry-target-namespaces
  labels: {wherry.dev/lifecycle: import-namespaces}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [migration.harvesterhci.io]
      apiVersions: ['*']
      operations: [CREATE, UPDATE]
      resources: [virtualmachineimports]
    - apiGroups: [wherry.dev]
      apiVersions: ['*']
      operations: [CREATE, UPDATE]
      resources: [importplans]
  matchConditions:
  - {name: has-a-target, expression: (object != null && has(object.spec) && has(object.spec.targetNamespace))
      || (object != null && has(object.spec) && has(object.spec.targetNamespaces))
      || (oldObject != null && has(oldObject.spec) && has(oldObject.spec.targetNamespace))
      || (oldObject != null && has(oldObject.spec) && has(oldObject.spec.targetNamespaces))}
  - {name: changed, expression: 'oldObject == null || object.spec != oldObject.spec
      || object.metadata.?labels[?''wherry.dev/owner''].orValue('''') != oldObject.metadata.?labels[?''wherry.dev/owner''].orValue('''')'}
  variables:
  - {name: named, expression: '(has(object.spec.targetNamespace) ? [object.spec.targetNamespace]
      : []) + (has(object.spec.targetNamespaces) ? object.spec.targetNamespaces :
      [])'}
  - {name: former, expression: 'oldObject == null ? [] : (has(oldObject.spec.targetNamespace)
      ? [oldObject.spec.targetNamespace] : []) + (has(oldObject.spec.targetNamespaces)
      ? oldObject.spec.targetNamespaces : [])'}
  - {name: foreign, expression: '(variables.named + variables.former.filter(one, !(one
      in variables.named))).filter(one, one != request.namespace)'}
  validations:
  - {expression: size(variables.foreign) <= 26, message: there are too many target
      namespaces to check; change fewer at a time}
  - {expression: 'size(variables.foreign) <= 0 || authorizer.group(''kubevirt.io'').resource(''virtualmachines'').namespace(variables.foreign[0]).check(''create'').allowed()',
    messageExpression: '''you may not create VirtualMachines in the target namespace
      '' + string(variables.foreign[0])', reason: Forbidden}
  - {expression: 'size(variables.foreign) <= 1 || authorizer.group(''kubevirt.io'').resource(''virtualmachines'').namespace(variables.foreign[1]).check(''create'').allowed()',
    messageExpression: '''you may not create VirtualMachines in the target namespace
      '' + string(variables.foreign[1])', reason: Forbidden}
  - {expression: 'size(variables.foreign) <= 2 || authorizer.group(''kubevirt.io'').resource(''virtualmachines'').namespace(variables.foreign[2]).check(''create'').allowed()',
    messageExpression: '''you may not create VirtualMachines in the target namespace
      '' + string(variables.foreign[2])', reason: Forbidden}
  - {expression: 'size(variables.foreign) <= 3 || authorizer.group(''kubevirt.io'').resource(''virtualmachines'').namespace(variables.foreign[3]).check(''create'').allowed()',
    messageExpression: '''you may not create VirtualMachines in the target namespace
      '' + string(variables.foreign[3])', reason: Forbidden}
  - {expression: 'size(variables.foreign) <= 4 || authorizer.group(''kubevirt.io'').resource(''virtualmachines'').namespace(variables.foreign[4]).check(''create'').allowed()',
    messageExpression: '''you may not create VirtualMachines in the target namespace
      '' + string(variables.foreign[4])', reason: Forbidden}
  - {expression: 'size(variables.foreign) <= 5 || authorizer.group(''kubevirt.io'').resource(''virtualmachines'').namespace(variables.foreign[5]).check(''create'').allowed()',
    messageExpression: '''you may not create VirtualMachines in the target namespace
      '' + string(variables.foreign[5])', reason: Forbidden}
  - {expression: 'size(variables.foreign) <= 6 || authorizer.group(''kubevirt.io'').resource(''virtualmachines'').namespace(variables.foreign[6]).check(''create'').allowed()',
    messageExpression: '''you may not create VirtualMachines in the target namespace
      '' + string(variables.foreign[6])', reason: Forbidden}
  - {expression: 'size(variables.foreign) <= 7 || authorizer.group(''kubevirt.io'').resource(''virtualmachines'').namespace(variables.foreign[7]).check(''create'').allowed()',
    messageExpression: '''you may not create VirtualMachines in the target namespace
      '' + string(variables.foreign[7])', reason: Forbidden}
  - {expression: 'size(variables.foreign) <= 8 || authorizer.group(''kubevirt.io'').resource(''virtualmachines'').namespace(variables.foreign[8]).check(''create'').allowed()',
    messageExpression: '''you may not create VirtualMachines in the target namespace
      '' + string(variables.foreign[8])', reason: Forbidden}
  - {expression: 'size(variables.foreign) <= 9 || authorizer.group(''kubevirt.io'').resource(''virtualmachines'').namespace(variables.foreign[9]).check(''create'').allowed()',
    messageExpression: '''you may not create VirtualMachines in the target namespace
      '' + string(variables.foreign[9])', reason: Forbidden}
  - {expression: 'size(variables.foreign) <= 10 || authorizer.group(''kubevirt.io'').resource(''virtualmachines'').namespace(variables.foreign[10]).check(''create'').allowed()',
    messageExpression: '''you may not create VirtualMachines in the target namespace
      '' + string(variables.foreign[10])', reason: Forbidden}
  - {expression: 'size(variables.foreign) <= 11 || authorizer.group(''kubevirt.io'').resource(''virtualmachines'').namespace(variables.foreign[11]).check(''create'').allowed()',
    messageExpression: '''you may not create VirtualMachines in the target namespace
      '' + string(variables.foreign[11])', reason: Forbidden}
  - {expression: 'size(variables.foreign) <= 12 || authorizer.group(''kubevirt.io'').resource(''virtualmachines'').namespace(variables.foreign[12]).check(''create'').allowed()',
    messageExpression: '''you may not create VirtualMachines in the target namespace
      '' + string(variables.foreign[12])', reason: Forbidden}
  - {expression: 'size(variables.foreign) <= 13 || authorizer.group(''kubevirt.io'').resource(''virtualmachines'').namespace(variables.foreign[13]).check(''create'').allowed()',
    messageExpression: '''you may not create VirtualMachines in the target namespace
      '' + string(variables.foreign[13])', reason: Forbidden}
  - {expression: 'size(variables.foreign) <= 14 || authorizer.group(''kubevirt.io'').resource(''virtualmachines'').namespace(variables.foreign[14]).check(''create'').allowed()',
    messageExpression: '''you may not create VirtualMachines in the target namespace
      '' + string(variables.foreign[14])', reason: Forbidden}
  - {expression: 'size(variables.foreign) <= 15 || authorizer.group(''kubevirt.io'').resource(''virtualmachines'').namespace(variables.foreign[15]).check(''create'').allowed()',
    messageExpression: '''you may not create VirtualMachines in the target namespace
      '' + string(variables.foreign[15])', reason: Forbidden}
  - {expression: 'size(variables.foreign) <= 16 || authorizer.group(''kubevirt.io'').resource(''virtualmachines'').namespace(variables.foreign[16]).check(''create'').allowed()',
    messageExpression: '''you may not create VirtualMachines in the target namespace
      '' + string(variables.foreign[16])', reason: Forbidden}
  - {expression: 'size(variables.foreign) <= 17 || authorizer.group(''kubevirt.io'').resource(''virtualmachines'').namespace(variables.foreign[17]).check(''create'').allowed()',
    messageExpression: '''you may not create VirtualMachines in the target namespace
      '' + string(variables.foreign[17])', reason: Forbidden}
  - {expression: 'size(variables.foreign) <= 18 || authorizer.group(''kubevirt.io'').resource(''virtualmachines'').namespace(variables.foreign[18]).check(''create'').allowed()',
    messageExpression: '''you may not create VirtualMachines in the target namespace
      '' + string(variables.foreign[18])', reason: Forbidden}
  - {expression: 'size(variables.foreign) <= 19 || authorizer.group(''kubevirt.io'').resource(''virtualmachines'').namespace(variables.foreign[19]).check(''create'').allowed()',
    messageExpression: '''you may not create VirtualMachines in the target namespace
      '' + string(variables.foreign[19])', reason: Forbidden}
  - {expression: 'size(variables.foreign) <= 20 || authorizer.group(''kubevirt.io'').resource(''virtualmachines'').namespace(variables.foreign[20]).check(''create'').allowed()',
    messageExpression: '''you may not create VirtualMachines in the target namespace
      '' + string(variables.foreign[20])', reason: Forbidden}
  - {expression: 'size(variables.foreign) <= 21 || authorizer.group(''kubevirt.io'').resource(''virtualmachines'').namespace(variables.foreign[21]).check(''create'').allowed()',
    messageExpression: '''you may not create VirtualMachines in the target namespace
      '' + string(variables.foreign[21])', reason: Forbidden}
  - {expression: 'size(variables.foreign) <= 22 || authorizer.group(''kubevirt.io'').resource(''virtualmachines'').namespace(variables.foreign[22]).check(''create'').allowed()',
    messageExpression: '''you may not create VirtualMachines in the target namespace
      '' + string(variables.foreign[22])', reason: Forbidden}
  - {expression: 'size(variables.foreign) <= 23 || authorizer.group(''kubevirt.io'').resource(''virtualmachines'').namespace(variables.foreign[23]).check(''create'').allowed()',
    messageExpression: '''you may not create VirtualMachines in the target namespace
      '' + string(variables.foreign[23])', reason: Forbidden}
  - {expression: 'size(variables.foreign) <= 24 || authorizer.group(''kubevirt.io'').resource(''virtualmachines'').namespace(variables.foreign[24]).check(''create'').allowed()',
    messageExpression: '''you may not create VirtualMachines in the target namespace
      '' + string(variables.foreign[24])', reason: Forbidden}
  - {expression: 'size(variables.foreign) <= 25 || authorizer.group(''kubevirt.io'').resource(''virtualmachines'').namespace(variables.foreign[25]).check(''create'').allowed()',
    messageExpression: '''you may not create VirtualMachines in the target namespace
      '' + string(variables.foreign[25])', reason: Forbidden}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: wherry-target-namespaces
  labels: {wherry.dev/lifecycle: import-namespaces}
spec:
  policyName: wherry-target-namespaces
  validationActions: [Deny]
