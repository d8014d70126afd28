# An installer that machines on pve1 can use as local:iso/debian-13.iso.
apiVersion: proxmox.alperen.cloud/v1alpha1
kind: StorageDownloadURL
metadata:
  name: debian-installer
spec:
  node: pve1
  connectionRef:
    name: lab
  storage: local
  content: iso
  filename: debian-13.iso
  url: https://cdimage.debian.org/cdimage/archive/13.1.0/amd64/iso-cd/debian-13.1.0-amd64-netinst.iso
