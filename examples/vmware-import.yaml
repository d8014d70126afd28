# Imports the lab's VM "web-01". docs/import.md shows the Secret and VmwareSource behind "lab".
apiVersion: migration.harvesterhci.io/v1beta1
kind: VirtualMachineImport
metadata:
  name: web-01
  namespace: default
spec:
  virtualMachineName: web-01
  sourceCluster:
    apiVersion: migration.harvesterhci.io/v1beta1
    kind: VmwareSource
    name: lab
    namespace: default
  networkMapping:
    - sourceNetwork: VM Network
      destinationNetwork: default/vlan1
