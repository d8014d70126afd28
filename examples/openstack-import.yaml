# Imports the server "app-01" of `wherry lab up --openstack`. docs/openstack.md shows the Secret and
# OpenstackSource behind "lab".
apiVersion: migration.harvesterhci.io/v1beta1
kind: VirtualMachineImport
metadata:
  name: app-01
  namespace: default
spec:
  virtualMachineName: app-01
  sourceCluster:
    apiVersion: migration.harvesterhci.io/v1beta1
    kind: OpenstackSource
    name: lab
    namespace: default
  networkMapping:
    - sourceNetwork: private
      destinationNetwork: default/vlan1
