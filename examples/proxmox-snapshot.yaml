# A snapshot of the machine in proxmox-vm.yaml, which is deleted together with this object.
apiVersion: proxmox.alperen.cloud/v1alpha1
kind: VirtualMachineSnapshot
metadata:
  name: before-upgrade
  namespace: default
spec:
  virtualMachineName: web
  snapshotName: before-upgrade
  deletionPolicy: Delete
