# Imports the lab's OVA. docs/ova.md shows an OvaSource such as "lab".
apiVersion: migration.harvesterhci.io/v1beta1
kind: VirtualMachineImport
metadata:
  name: appliance
  namespace: default
spec:
  virtualMachineName: appliance
  sourceCluster:
    apiVersion: migration.harvesterhci.io/v1beta1
    kind: OvaSource
    name: lab
  networkMapping:
    - sourceNetwork: VM Network
      destinationNetwork: default/vlan1
