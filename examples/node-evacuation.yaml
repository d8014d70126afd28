# Cordons the lab's node "virt-1" and moves its VMs off. `kubectl uncordon virt-1` when done.
apiVersion: wherry.dev/v1alpha1
kind: NodeEvacuation
metadata:
  name: virt-1
spec:
  nodeName: virt-1
  maxParallel: 5
  maxParallelPerNode: 2
