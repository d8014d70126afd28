# Imports the lab's VM "db-01" while its guest writes. It has no gate, so it cuts over as soon as it can.
apiVersion: migration.harvesterhci.io/v1beta1
kind: VirtualMachineImport
metadata:
  name: db-01
  namespace: default
spec:
  virtualMachineName: db-01
  sourceCluster:
    apiVersion: migration.harvesterhci.io/v1beta1
    kind: VmwareSource
    name: lab
    namespace: default
  networkMapping:
    - sourceNetwork: VM Network
      destinationNetwork: default/vlan1
  warm:
    maxDowntimeSeconds: 60
