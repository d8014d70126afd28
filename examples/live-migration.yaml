# Moves the lab's VM "counter" to another node, with a deadline and retries.
apiVersion: wherry.dev/v1alpha1
kind: LiveMigration
metadata:
  name: counter
  namespace: default
spec:
  vmName: counter
  timeoutSeconds: 600
  retries: 2
