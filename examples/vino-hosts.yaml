# Three VMs on each node labelled node-type=worker, each with a BareMetalHost in vino-system.
# A real cluster needs Metal3 and the builders' template first: see docs/vino-hosts.md.
apiVersion: v1
kind: Secret
metadata:
  name: bmc
  namespace: default
stringData:
  username: admin
  password: change-me
---
apiVersion: airship.airshipit.org/v1
kind: Vino
metadata:
  name: rack
  namespace: default
spec:
  nodeSelector:
    matchLabels:
      node-type: worker
  configuration:
    cpuExclude: 0-1
  bmcCredentials:
    secretRef:
      name: bmc
  networks:
    - name: management
      libvirtTemplate: management
      subnet: 10.23.0.0/20
      staticAllocationStart: 10.23.0.10
      staticAllocationStop: 10.23.0.99
      dhcpAllocationStart: 10.23.4.0
      dhcpAllocationStop: 10.23.4.255
      routes:
        - {network: 0.0.0.0, netmask: 0.0.0.0, gateway: $vinobridge}
  nodes:
    - name: master
      count: 1
      bootInterfaceName: eth0
      networkInterfaces:
        - {name: eth0, network: management}
    - name: worker
      count: 2
      bootInterfaceName: eth0
      networkInterfaces:
        - {name: eth0, network: management}
