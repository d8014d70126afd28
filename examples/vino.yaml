# Runs libvirt, privileged, on each node labelled node-type=worker. The lab has two of those.
# On a real cluster, first name an image that you trust: see docs/vino.md.
apiVersion: airship.airshipit.org/v1
kind: Vino
metadata:
  name: vino
  namespace: default
spec:
  nodeSelector:
    matchLabels:
      node-type: worker
  configuration:
    cpuExclude: 0-1
