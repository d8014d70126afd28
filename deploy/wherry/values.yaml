image:
  # Required. No image is published: build the Dockerfile and push it.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Each one that is on gets its watches and its Kubernetes rights.
lifecycles:
  import: true
  migration: true
  # Virtink's own VirtualMachineMigration, in place of its controller.
  virtink: false
  proxmox: false
  nutanix: false
  # Lets the worker, and whoever may create a Vino, run privileged pods on any node.
  vino: false

temporal:
  # Required: HOST:PORT.
  address: ""
  # In production, give wherry one of its own: see docs/temporal.md.
  namespace: default
  # A Secret with the key apiKey. Turns TLS on.
  apiKeySecret: ""
  tls:
    enabled: false
    # A Secret with the key ca.crt, for a private authority. Turns TLS on.
    caSecret: ""
    # A Secret with the keys tls.crt and tls.key, for mutual TLS. Turns TLS on.
    clientSecret: ""
    serverName: ""

# Further variables for both services, such as WHERRY_SHARED_NAMESPACES: see docs/configuration.md.
env: {}

imports:
  # Image or Direct, for imports that name no transfer. Image, unless the workers have no spool.
  defaultTransfer: ""
  # For the pod that holds the volumes of a Direct transfer, in the import's own namespace.
  transferPod:
    nodeSelector: {}
    affinity: {}
    tolerations: []
    priorityClassName: ""
    # On OpenShift, set runAsUser, runAsGroup and fsGroup to null.
    securityContext: {}
    # Replaces the requests and limits that wherry works out from the number of disks.
    resources: {}
  # For spec.convertGuest. The pod is placed like the transfer pod. See docs/guest.md.
  conversionPod:
    # Your build of Dockerfile.conversion, with its tag.
    image: ""
    # Each is {claimName: NAME}, a claim in each import's namespace, or {image: REFERENCE}.
    packages: {}
    virtioWin: {}
    resources: {}
  # Lets imports run Jobs, and so lets the worker run any pod in any namespace.
  jobs: false
  # Lets the worker create and delete only transfer and conversion pods, with what belongs to them.
  # Also checks who may use targetNamespace, which is refused without it. Needs Kubernetes 1.30.
  admissionPolicy: true

worker:
  replicas: 1
  spool:
    # Only Image transfers need one. To change these three later, see docs/install.md.
    enabled: true
    # Room for the data of all VMs that one worker imports at once.
    size: 200Gi
    storageClass: ""
    # Without a spool: room on the node, such as 50Gi, for disk formats that cannot be streamed.
    scratch: ""
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  affinity: {}
  tolerations: []
  priorityClassName: ""
  podAnnotations: {}
  extraVolumes: []
  extraVolumeMounts: []
  # 0 keeps a drain from interrupting any copy, and blocks the drain until you raise it.
  disruptionBudget: {enabled: true, maxUnavailable: 1}

starter:
  replicas: 1
  resources:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  affinity: {}
  tolerations: []
  priorityClassName: ""
  podAnnotations: {}
  extraVolumes: []
  extraVolumeMounts: []
  disruptionBudget: {enabled: false, maxUnavailable: 1}

# On OpenShift, set runAsUser and fsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

networkPolicy:
  enabled: true
  # Who may fetch exported disks: Harvester, Longhorn, and CDI's importers in any namespace.
  diskClients:
    - namespaceSelector:
        matchExpressions:
          - key: kubernetes.io/metadata.name
            operator: In
            values: [harvester-system, longhorn-system]
    - namespaceSelector: {}
      podSelector:
        matchLabels: {app: containerized-data-importer}
  metricsClients:
    - namespaceSelector: {}

metrics:
  # Both need the Prometheus operator's CRDs.
  podMonitor: false
  alerts: false
