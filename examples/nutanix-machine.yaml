# A worker node. Prism Central's address comes from the Infrastructure named cluster.
apiVersion: machine.openshift.io/v1beta1
kind: Machine
metadata:
  name: worker-0
  namespace: default
  labels:
    machine.openshift.io/cluster-api-cluster: lab
spec:
  metadata:
    labels:
      node-role.kubernetes.io/worker: ""
  providerSpec:
    value:
      apiVersion: machine.openshift.io/v1
      kind: NutanixMachineProviderConfig
      cluster: {type: name, name: pe1}
      image: {type: name, name: rhcos}
      subnets:
        - {type: name, name: machines}
      vcpuSockets: 2
      vcpusPerSocket: 2
      memorySize: 16Gi
      systemDiskSize: 120Gi
      credentialsSecret: {name: nutanix-credentials}
      userDataSecret: {name: worker-user-data}
