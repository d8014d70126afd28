# Imports the lab's OVA into CDI DataVolumes. The lab serves Harvester too, so "destination" is
# needed here; on a cluster without Harvester it can be left out.
apiVersion: migration.harvesterhci.io/v1beta1
kind: VirtualMachineImport
metadata:
  name: appliance-cdi
  namespace: default
spec:
  virtualMachineName: appliance-cdi
  sourceCluster:
    apiVersion: migration.harvesterhci.io/v1beta1
    kind: OvaSource
    name: lab
  destination: KubeVirt
  storageClass: hostpath
