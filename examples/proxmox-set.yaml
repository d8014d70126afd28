# From the URL of a cloud image to three running machines, with a snapshot of each every night.
apiVersion: proxmox.alperen.cloud/v1alpha1
kind: VirtualMachineTemplate
metadata:
  name: ubuntu-24.04
spec:
  name: ubuntu-24.04
  node: pve1
  connectionRef:
    name: lab
  imageConfig:
    url: https://cloud-images.ubuntu.com/noble/current/noble-server-cloudimg-amd64.img
    filename: noble-server-cloudimg-amd64.img
    storage: local
  virtualMachineConfig:
    storage: ceph
  cloudInitConfig:
    user: ubuntu
    ipConfig: {ip: dhcp}
---
apiVersion: proxmox.alperen.cloud/v1alpha1
kind: VirtualMachineSet
metadata:
  name: workers
spec:
  replicas: 3
  nodeName: pve1
  connectionRef:
    name: lab
  template:
    name: ubuntu-24.04
    cores: 2
    memory: 2048
    disk:
      - {device: scsi0, storage: ceph, size: 20}
---
apiVersion: proxmox.alperen.cloud/v1alpha1
kind: VirtualMachineSnapshotPolicy
metadata:
  name: nightly
  namespace: default
spec:
  snapshotSchedule: "0 3 * * *"
  keep: 7
  labelSelector:
    matchLabels: {owner: workers}
