# A full clone of a template, sized and given its login before its first boot.
apiVersion: proxmox.alperen.cloud/v1alpha1
kind: VirtualMachine
metadata:
  name: web
spec:
  name: web
  nodeName: pve1
  connectionRef:
    name: lab
  template:
    name: debian-13
    cores: 2
    memory: 4096
    disk:
      - {device: scsi0, storage: ceph, size: 20}
    network:
      - {model: virtio, bridge: vmbr0}
    cloudInitConfig:
      user: debian
      ipConfig: {ip: dhcp}
