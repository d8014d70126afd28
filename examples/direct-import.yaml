# Imports the lab's OVA straight into its volumes, with no spool and no image.
apiVersion: migration.harvesterhci.io/v1beta1
kind: VirtualMachineImport
metadata:
  name: appliance-direct
  namespace: default
spec:
  virtualMachineName: appliance-direct
  sourceCluster:
    apiVersion: migration.harvesterhci.io/v1beta1
    kind: OvaSource
    name: lab
  transfer: Direct
  volumes:
    - disk: 1
      storageClass: ceph-block
  bandwidthLimit: 100M
