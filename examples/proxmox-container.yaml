# An unprivileged container, made from an OCI image.
apiVersion: proxmox.alperen.cloud/v1alpha1
kind: Container
metadata:
  name: proxy
spec:
  name: proxy
  nodeName: pve1
  connectionRef:
    name: lab
  template:
    image: {reference: "docker.io/library/nginx:1.29-alpine", storage: local}
    cores: 1
    memory: 512
    disk:
      - {storage: local-lvm, size: 4}
    network:
      - {bridge: vmbr0}
