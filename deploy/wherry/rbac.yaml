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
- apiGroups: [k8s.cni.cncf.io]
  resources: [network-attachment-definitions]
  verbs: [get]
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
