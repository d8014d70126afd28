# Moves the lab's Virtink VM "counter" to another node. docs/migration.md says how to switch
# this kind on outside the lab.
apiVersion: virt.virtink.smartx.com/v1alpha1
kind: VirtualMachineMigration
metadata:
  name: counter
  namespace: default
spec:
  vmName: counter
