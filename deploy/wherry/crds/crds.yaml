apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: containers.proxmox.alperen.cloud
spec:
  group: proxmox.alperen.cloud
  names:
    kind: Container
    plural: containers
    singular: container
    shortNames:
    - lxc
  scope: Cluster
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Node
      type: string
      jsonPath: .status.status.node
      priority: 0
    - name: ID
      type: integer
      jsonPath: .status.status.id
      priority: 0
    - name: State
      type: string
      jsonPath: .status.status.state
      priority: 0
    - name: Uptime
      type: string
      jsonPath: .status.status.uptime
      priority: 0
    - name: IP Address
      type: string
      jsonPath: .status.status.IPAddress
      priority: 0
    - name: OS Info
      type: string
      jsonPath: .status.status.OSInfo
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            required:
            - name
            - nodeName
            type: object
            properties:
              connectionRef:
                type: object
                properties:
                  name:
                    type: string
                description: Without it, the worker's PROXMOX_* variables are used.
              name:
                pattern: ^[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?(\.[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?)*$
                type: string
              deletionProtection:
                description: Leave the guest behind when this object is deleted, and
                  never replace it.
                type: boolean
              replaceOnImageChange:
                description: When the image changes, destroy the guest and its data,
                  and make a new one.
                type: boolean
              nodeName:
                description: Where the container is created. If it is moved, it is
                  followed.
                pattern: ^[a-zA-Z0-9][-_.a-zA-Z0-9]*$
                type: string
              template:
                type: object
                properties:
                  name:
                    type: string
                    description: The hostname of the container to clone.
                  image:
                    required:
                    - reference
                    - storage
                    type: object
                    properties:
                      reference:
                        description: With a tag, as in nginx:alpine.
                        pattern: ^\S+$
                        type: string
                      storage:
                        description: A file storage that holds the image's archive
                          until the container is made.
                        pattern: ^[a-zA-Z][-_.a-zA-Z0-9]*$
                        type: string
                  cores:
                    type: integer
                    minimum: 0
                    exclusiveMinimum: true
                  memory:
                    minimum: 16
                    type: integer
                    description: MiB.
                  disk:
                    description: The first is the root file system. Others have no
                      effect.
                    type: array
                    items:
                      type: object
                      properties:
                        storage:
                          pattern: ^[a-zA-Z][-_.a-zA-Z0-9]*$
                          type: string
                        size:
                          type: integer
                          minimum: 0
                          exclusiveMinimum: true
                          description: GiB.
                        type:
                          type: string
                          description: Has no effect.
                  network:
                    type: array
                    items:
                      type: object
                      properties:
                        bridge:
                          pattern: ^[^,=\s]+$
                          type: string
                        model:
                          type: string
                          description: Has no effect.
              enableAutoStart:
                description: Start the container whenever it is found stopped.
                type: boolean
          status:
            type: object
            properties:
              conditions:
                type: array
                items:
                  required:
                  - type
                  - status
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastUpdateTime:
                      type: string
                    lastTransitionTime:
                      type: string
              message:
                type: string
              observedGeneration:
                type: integer
              workflowId:
                type: string
              status:
                type: object
                properties:
                  state:
                    type: string
                  node:
                    type: string
                  uptime:
                    type: string
                  id:
                    type: integer
                  IPAddress:
                    type: string
                  OSInfo:
                    type: string
                  cpus:
                    type: integer
                  memory:
                    type: integer
              lastObserved:
                type: string
              appliedImageReference:
                type: string
              appliedImageStorage:
                type: string
        required:
        - spec
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: importplans.wherry.dev
spec:
  group: wherry.dev
  names:
    kind: ImportPlan
    plural: importplans
    singular: importplan
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
      priority: 0
    - name: Wave
      type: string
      jsonPath: .status.wave
      priority: 0
    - name: Moved
      type: string
      jsonPath: .status.progress
      priority: 0
    - name: Failed
      type: integer
      jsonPath: .status.total.failed
      priority: 0
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            required:
            - sourceCluster
            - waves
            type: object
            properties:
              sourceCluster:
                required:
                - kind
                - name
                type: object
                properties:
                  apiVersion:
                    type: string
                  kind:
                    type: string
                  name:
                    minLength: 1
                    type: string
                  namespace:
                    type: string
                    description: Defaults to the import's namespace.
                  uid:
                    type: string
                  resourceVersion:
                    type: string
                  fieldPath:
                    type: string
              waves:
                description: In order. A wave begins when the one before it has ended.
                maxItems: 100
                minItems: 1
                type: array
                items:
                  required:
                  - name
                  type: object
                  properties:
                    name:
                      pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                      type: string
                    vms:
                      type: array
                      items:
                        description: One VM. Any other field replaces the one in defaults.
                        required:
                        - name
                        type: object
                        properties:
                          networkMapping:
                            type: array
                            items:
                              required: &id001
                              - sourceNetwork
                              - destinationNetwork
                              type: object
                              properties:
                                sourceNetwork:
                                  type: string
                                destinationNetwork:
                                  description: A NetworkAttachmentDefinition, as name
                                    or namespace/name.
                                  type: string
                                networkInterfaceModel:
                                  enum: &id002
                                  - e1000
                                  - e1000e
                                  - ne2k_pci
                                  - pcnet
                                  - rtl8139
                                  - virtio
                                  type: string
                          defaultNetworkInterfaceModel:
                            enum:
                            - e1000
                            - e1000e
                            - ne2k_pci
                            - pcnet
                            - rtl8139
                            - virtio
                            type: string
                          defaultDiskBusType:
                            description: Used when the source's controller is of no
                              known type.
                            type: string
                          storageClass:
                            type: string
                          storageMapping:
                            description: The storage class for the disks on a datastore.
                              Other disks get storageClass.
                            type: array
                            items:
                              required: &id003
                              - sourceDatastore
                              - storageClass
                              type: object
                              properties:
                                sourceDatastore:
                                  minLength: 1
                                  type: string
                                storageClass:
                                  minLength: 1
                                  type: string
                          destination:
                            enum:
                            - Harvester
                            - KubeVirt
                            type: string
                            description: Harvester images, or CDI DataVolumes. By
                              default Harvester, where the cluster serves it.
                          targetNamespace:
                            pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                            type: string
                            description: The new VM's namespace, in which you must
                              be allowed to create VMs. By default, this one.
                          labels:
                            description: Labels for the new VM.
                            type: object
                            additionalProperties:
                              type: string
                          forcePowerOff:
                            type: boolean
                          gracefulShutdownTimeoutSeconds:
                            description: How long the guest may take to shut down.
                            type: integer
                          onShutdownTimeout:
                            description: 'Fail never cuts power: the import ends,
                              and the guest goes on running.'
                            enum:
                            - PowerOff
                            - Fail
                            type: string
                          skipPreflightChecks:
                            description: 'Skips the checks for a misspelt sourceNetwork,
                              VMware Tools, the ESXi licence, the files of

                              CD-ROM images, and OpenStack''s quotas.'
                            type: boolean
                          allowSecondCopy:
                            description: Import the VM even if the cluster already
                              has a VM that was made of it.
                            type: boolean
                          leaveHalted:
                            description: Create the new VM but do not start it.
                            type: boolean
                          onFailure:
                            description: Keep leaves everything as it is for inspection,
                              so the source may stay off.
                            enum:
                            - Rollback
                            - Keep
                            type: string
                          transfer:
                            enum:
                            - Image
                            - Direct
                            type: string
                            description: 'Image has the cluster fetch each disk from
                              a worker''s spool. Direct writes it straight into

                              its volume. The default is Image, unless the operator
                              has changed it.'
                          warm:
                            type: object
                            properties:
                              intervalSeconds:
                                description: From the end of one pass to the start
                                  of the next.
                                type: integer
                                minimum: 0
                                exclusiveMinimum: true
                              maxDowntimeSeconds:
                                description: The source is shut down only when the
                                  estimate of the downtime is within this.
                                type: integer
                                minimum: 0
                                exclusiveMinimum: true
                              fullComparison:
                                description: Compare every byte once the source is
                                  off. That time comes on top of maxDowntimeSeconds.
                                type: boolean
                              onOverrun:
                                description: If the last pass takes much longer than
                                  was estimated, start the source again, or wait.
                                enum: &id004
                                - Restart
                                - Wait
                                type: string
                            description: 'Copy while the VM runs, and shut it down
                              only for the last changes. Write {} for the

                              defaults. It needs a VmwareSource, and implies the transfer
                              Direct.'
                          reader:
                            enum:
                            - ExportLease
                            - NFC
                            - NBD
                            type: string
                            description: 'How the disks of a VmwareSource are read.
                              The default is NFC for a warm import, and

                              ExportLease for any other. NFC and NBD imply the transfer
                              Direct.'
                          convertGuest:
                            type: object
                            properties:
                              luksSecret:
                                maxLength: 253
                                pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                type: string
                                description: A Secret in the import's namespace. Each
                                  of its values is tried as a passphrase.
                              root:
                                pattern: ^(btrfsvol:)?/dev/\S+$
                                type: string
                                description: The root filesystem, such as /dev/sda2,
                                  if the disks hold several operating systems.
                            description: 'Make the guest fit for KVM with virt-v2v,
                              and keep its NICs'' names and addresses. Write {}

                              for the defaults. It implies the transfer Direct.'
                          guestCheck:
                            type: object
                            properties:
                              agent:
                                description: The QEMU guest agent answers.
                                type: boolean
                              addresses:
                                description: The guest agent reports each of these.
                                type: array
                                items:
                                  type: string
                              sourceAddresses:
                                description: It also reports the static IPv4 addresses
                                  that the source VM had on its mapped NICs.
                                type: boolean
                              tcpPorts:
                                description: The guest accepts a connection from the
                                  worker on each of these.
                                type: array
                                items:
                                  maximum: 65535
                                  minimum: 1
                                  type: integer
                              job:
                                maxLength: 253
                                pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                type: string
                                description: A Job made from this CronJob succeeds.
                                  It runs once all else holds.
                              timeoutSeconds:
                                description: From the new VM being ready. Then the
                                  import rolls back.
                                type: integer
                                minimum: 0
                                exclusiveMinimum: true
                            description: Succeed only once the guest is seen to be
                              up, and else roll back.
                          beforeShutdown:
                            required: &id005
                            - job
                            type: object
                            properties:
                              job:
                                description: The source VM is shut down only after
                                  a Job made from this CronJob has succeeded.
                                maxLength: 253
                                pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                                type: string
                              timeoutSeconds:
                                type: integer
                                minimum: 0
                                exclusiveMinimum: true
                          volumes:
                            description: The claims of a Direct transfer. An entry
                              for one disk goes before an entry for all.
                            type: array
                            items:
                              type: object
                              properties:
                                disk:
                                  minimum: 0
                                  type: integer
                                  description: The disk's place in the boot order,
                                    from 0. Without it, the entry is for all disks.
                                storageClass:
                                  type: string
                                volumeMode:
                                  enum: &id006
                                  - Block
                                  - Filesystem
                                  type: string
                                  description: By default, what CDI's StorageProfile
                                    prefers. Longhorn gets Block, others Filesystem.
                                accessMode:
                                  enum: &id007
                                  - ReadWriteOnce
                                  - ReadWriteMany
                                  type: string
                                  description: A VM can be live-migrated only with
                                    ReadWriteMany.
                          bandwidthLimit:
                            description: The bytes a second that this import may read
                              from its source, such as 50M.
                            x-kubernetes-int-or-string: true
                          imageFormat:
                            description: The format in which the destination fetches
                              the disks.
                            enum:
                            - qcow2
                            - raw
                            type: string
                          overrides:
                            type: object
                            properties:
                              cpus:
                                type: integer
                                minimum: 0
                                exclusiveMinimum: true
                                description: The total number of vCPUs.
                              coresPerSocket:
                                type: integer
                                minimum: 0
                                exclusiveMinimum: true
                              memoryMiB:
                                type: integer
                                minimum: 0
                                exclusiveMinimum: true
                              diskBus:
                                enum: &id008
                                - virtio
                                - sata
                                - scsi
                                - usb
                                type: string
                                description: The bus of every disk. sata needs no
                                  driver in the guest.
                              esxiHost:
                                type: string
                                description: host or host:port to download disks from,
                                  when workers cannot reach the host's own name.
                          timeouts:
                            type: object
                            properties:
                              sourceSeconds:
                                description: For the source object to exist and be
                                  ready.
                                type: integer
                                minimum: 0
                                exclusiveMinimum: true
                              queueSeconds:
                                description: For a free export slot.
                                type: integer
                                minimum: 0
                                exclusiveMinimum: true
                              volumeSeconds:
                                description: For the destination to fetch one disk,
                                  and again for Longhorn to attach the volumes.
                                type: integer
                                minimum: 0
                                exclusiveMinimum: true
                              transferPodSeconds:
                                description: For a transfer pod or a conversion pod
                                  to start, and again for it to go.
                                type: integer
                                minimum: 0
                                exclusiveMinimum: true
                              conversionSeconds:
                                description: For the conversion of the guest, once
                                  its pod runs.
                                type: integer
                                minimum: 0
                                exclusiveMinimum: true
                              bootSeconds:
                                description: For the new VM to become ready, once
                                  its volumes are attached.
                                type: integer
                                minimum: 0
                                exclusiveMinimum: true
                              holdSeconds:
                                description: For a hold to be lifted. The source is
                                  off meanwhile.
                                type: integer
                                minimum: 0
                                exclusiveMinimum: true
                              overrunSeconds:
                                description: For a warm import's last pass, beyond
                                  maxDowntimeSeconds.
                                minimum: 0
                                type: integer
                              sourceOffSeconds:
                                type: integer
                                minimum: 0
                                exclusiveMinimum: true
                                description: From the request to shut down until the
                                  new VM is ready. Then the import rolls back.
                          hold:
                            enum:
                            - BeforeStart
                            - BeforeFinish
                            type: string
                            description: Stop, still able to roll back, before starting
                              the new VM or before finishing.
                          name:
                            minLength: 1
                            type: string
                          folder:
                            type: string
                            description: Needed only if several VMs have this name.
                              / is the top.
                          targetName:
                            pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                            type: string
                    folders:
                      description: Every VM in or below these folders.
                      type: array
                      items:
                        type: string
                    patterns:
                      description: Every VM whose name matches one of these, with
                        * and ? as in a shell.
                      type: array
                      items:
                        type: string
                    allOrNothing:
                      description: No new VM starts until all are copied, and one
                        failure rolls all back.
                      type: boolean
                    window:
                      type: object
                      properties:
                        notBefore:
                          format: date-time
                          type: string
                          description: Nothing is shut down before this time.
                        notAfter:
                          format: date-time
                          type: string
                          description: Nothing is shut down after this time. What
                            is already off goes on.
                      description: Replaces the times of the plan's gate.
                    requireApproval:
                      description: Nothing of this wave is shut down until the wave
                        itself is approved.
                      type: boolean
                    holdAfter:
                      description: Once this wave has ended, the next waits until
                        this one is released.
                      type: boolean
              exclude:
                description: Name patterns of VMs that folders and patterns must not
                  select.
                type: array
                items:
                  type: string
              defaults:
                type: object
                properties:
                  networkMapping:
                    type: array
                    items:
                      required: *id001
                      type: object
                      properties:
                        sourceNetwork:
                          type: string
                        destinationNetwork:
                          description: A NetworkAttachmentDefinition, as name or namespace/name.
                          type: string
                        networkInterfaceModel:
                          enum: *id002
                          type: string
                  defaultNetworkInterfaceModel:
                    enum:
                    - e1000
                    - e1000e
                    - ne2k_pci
                    - pcnet
                    - rtl8139
                    - virtio
                    type: string
                  defaultDiskBusType:
                    description: Used when the source's controller is of no known
                      type.
                    type: string
                  storageClass:
                    type: string
                  storageMapping:
                    description: The storage class for the disks on a datastore. Other
                      disks get storageClass.
                    type: array
                    items:
                      required: *id003
                      type: object
                      properties:
                        sourceDatastore:
                          minLength: 1
                          type: string
                        storageClass:
                          minLength: 1
                          type: string
                  destination:
                    enum:
                    - Harvester
                    - KubeVirt
                    type: string
                    description: Harvester images, or CDI DataVolumes. By default
                      Harvester, where the cluster serves it.
                  targetNamespace:
                    pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                    type: string
                    description: The new VM's namespace, in which you must be allowed
                      to create VMs. By default, this one.
                  labels:
                    description: Labels for the new VM.
                    type: object
                    additionalProperties:
                      type: string
                  forcePowerOff:
                    type: boolean
                  gracefulShutdownTimeoutSeconds:
                    description: How long the guest may take to shut down.
                    type: integer
                  onShutdownTimeout:
                    description: 'Fail never cuts power: the import ends, and the
                      guest goes on running.'
                    enum:
                    - PowerOff
                    - Fail
                    type: string
                  skipPreflightChecks:
                    description: 'Skips the checks for a misspelt sourceNetwork, VMware
                      Tools, the ESXi licence, the files of

                      CD-ROM images, and OpenStack''s quotas.'
                    type: boolean
                  allowSecondCopy:
                    description: Import the VM even if the cluster already has a VM
                      that was made of it.
                    type: boolean
                  leaveHalted:
                    description: Create the new VM but do not start it.
                    type: boolean
                  onFailure:
                    description: Keep leaves everything as it is for inspection, so
                      the source may stay off.
                    enum:
                    - Rollback
                    - Keep
                    type: string
                  transfer:
                    enum:
                    - Image
                    - Direct
                    type: string
                    description: 'Image has the cluster fetch each disk from a worker''s
                      spool. Direct writes it straight into

                      its volume. The default is Image, unless the operator has changed
                      it.'
                  warm:
                    type: object
                    properties:
                      intervalSeconds:
                        description: From the end of one pass to the start of the
                          next.
                        type: integer
                        minimum: 0
                        exclusiveMinimum: true
                      maxDowntimeSeconds:
                        description: The source is shut down only when the estimate
                          of the downtime is within this.
                        type: integer
                        minimum: 0
                        exclusiveMinimum: true
                      fullComparison:
                        description: Compare every byte once the source is off. That
                          time comes on top of maxDowntimeSeconds.
                        type: boolean
                      onOverrun:
                        description: If the last pass takes much longer than was estimated,
                          start the source again, or wait.
                        enum: *id004
                        type: string
                    description: 'Copy while the VM runs, and shut it down only for
                      the last changes. Write {} for the

                      defaults. It needs a VmwareSource, and implies the transfer
                      Direct.'
                  reader:
                    enum:
                    - ExportLease
                    - NFC
                    - NBD
                    type: string
                    description: 'How the disks of a VmwareSource are read. The default
                      is NFC for a warm import, and

                      ExportLease for any other. NFC and NBD imply the transfer Direct.'
                  convertGuest:
                    type: object
                    properties:
                      luksSecret:
                        maxLength: 253
                        pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                        type: string
                        description: A Secret in the import's namespace. Each of its
                          values is tried as a passphrase.
                      root:
                        pattern: ^(btrfsvol:)?/dev/\S+$
                        type: string
                        description: The root filesystem, such as /dev/sda2, if the
                          disks hold several operating systems.
                    description: 'Make the guest fit for KVM with virt-v2v, and keep
                      its NICs'' names and addresses. Write {}

                      for the defaults. It implies the transfer Direct.'
                  guestCheck:
                    type: object
                    properties:
                      agent:
                        description: The QEMU guest agent answers.
                        type: boolean
                      addresses:
                        description: The guest agent reports each of these.
                        type: array
                        items:
                          type: string
                      sourceAddresses:
                        description: It also reports the static IPv4 addresses that
                          the source VM had on its mapped NICs.
                        type: boolean
                      tcpPorts:
                        description: The guest accepts a connection from the worker
                          on each of these.
                        type: array
                        items:
                          maximum: 65535
                          minimum: 1
                          type: integer
                      job:
                        maxLength: 253
                        pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                        type: string
                        description: A Job made from this CronJob succeeds. It runs
                          once all else holds.
                      timeoutSeconds:
                        description: From the new VM being ready. Then the import
                          rolls back.
                        type: integer
                        minimum: 0
                        exclusiveMinimum: true
                    description: Succeed only once the guest is seen to be up, and
                      else roll back.
                  beforeShutdown:
                    required: *id005
                    type: object
                    properties:
                      job:
                        description: The source VM is shut down only after a Job made
                          from this CronJob has succeeded.
                        maxLength: 253
                        pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                        type: string
                      timeoutSeconds:
                        type: integer
                        minimum: 0
                        exclusiveMinimum: true
                  volumes:
                    description: The claims of a Direct transfer. An entry for one
                      disk goes before an entry for all.
                    type: array
                    items:
                      type: object
                      properties:
                        disk:
                          minimum: 0
                          type: integer
                          description: The disk's place in the boot order, from 0.
                            Without it, the entry is for all disks.
                        storageClass:
                          type: string
                        volumeMode:
                          enum: *id006
                          type: string
                          description: By default, what CDI's StorageProfile prefers.
                            Longhorn gets Block, others Filesystem.
                        accessMode:
                          enum: *id007
                          type: string
                          description: A VM can be live-migrated only with ReadWriteMany.
                  bandwidthLimit:
                    description: The bytes a second that this import may read from
                      its source, such as 50M.
                    x-kubernetes-int-or-string: true
                  imageFormat:
                    description: The format in which the destination fetches the disks.
                    enum:
                    - qcow2
                    - raw
                    type: string
                  overrides:
                    type: object
                    properties:
                      cpus:
                        type: integer
                        minimum: 0
                        exclusiveMinimum: true
                        description: The total number of vCPUs.
                      coresPerSocket:
                        type: integer
                        minimum: 0
                        exclusiveMinimum: true
                      memoryMiB:
                        type: integer
                        minimum: 0
                        exclusiveMinimum: true
                      diskBus:
                        enum: *id008
                        type: string
                        description: The bus of every disk. sata needs no driver in
                          the guest.
                      esxiHost:
                        type: string
                        description: host or host:port to download disks from, when
                          workers cannot reach the host's own name.
                  timeouts:
                    type: object
                    properties:
                      sourceSeconds:
                        description: For the source object to exist and be ready.
                        type: integer
                        minimum: 0
                        exclusiveMinimum: true
                      queueSeconds:
                        description: For a free export slot.
                        type: integer
                        minimum: 0
                        exclusiveMinimum: true
                      volumeSeconds:
                        description: For the destination to fetch one disk, and again
                          for Longhorn to attach the volumes.
                        type: integer
                        minimum: 0
                        exclusiveMinimum: true
                      transferPodSeconds:
                        description: For a transfer pod or a conversion pod to start,
                          and again for it to go.
                        type: integer
                        minimum: 0
                        exclusiveMinimum: true
                      conversionSeconds:
                        description: For the conversion of the guest, once its pod
                          runs.
                        type: integer
                        minimum: 0
                        exclusiveMinimum: true
                      bootSeconds:
                        description: For the new VM to become ready, once its volumes
                          are attached.
                        type: integer
                        minimum: 0
                        exclusiveMinimum: true
                      holdSeconds:
                        description: For a hold to be lifted. The source is off meanwhile.
                        type: integer
                        minimum: 0
                        exclusiveMinimum: true
                      overrunSeconds:
                        description: For a warm import's last pass, beyond maxDowntimeSeconds.
                        minimum: 0
                        type: integer
                      sourceOffSeconds:
                        type: integer
                        minimum: 0
                        exclusiveMinimum: true
                        description: From the request to shut down until the new VM
                          is ready. Then the import rolls back.
                  hold:
                    enum:
                    - BeforeStart
                    - BeforeFinish
                    type: string
                    description: Stop, still able to roll back, before starting the
                      new VM or before finishing.
              targetNamespaces:
                description: Every targetNamespace that the plan uses. You must be
                  allowed to create VMs in each.
                maxItems: 20
                type: array
                items:
                  type: string
              concurrency:
                description: How many cold VMs are copied at once. The warm VMs of
                  a wave cut over together.
                type: integer
                minimum: 0
                exclusiveMinimum: true
              failureBudget:
                description: No further VM is begun once more than this many are blocked
                  or have failed.
                minimum: 0
                type: integer
              gate:
                type: object
                properties:
                  notBefore:
                    format: date-time
                    type: string
                    description: Nothing is shut down before this time.
                  notAfter:
                    format: date-time
                    type: string
                    description: Nothing is shut down after this time. What is already
                      off goes on.
                  requireApproval:
                    description: Nothing is shut down until approved is true.
                    type: boolean
                  approved:
                    type: boolean
              dryRun:
                description: Stop after preflight.
                type: boolean
              paused:
                description: No further VM is shut down.
                type: boolean
              onPause:
                description: 'What a pause does to an all-or-nothing wave of which
                  only some VMs are off. Rollback starts

                  them again, and the wave begins anew after the pause. Keep leaves
                  them off.'
                enum:
                - Rollback
                - Keep
                type: string
              cancelled:
                description: Rolls back the imports that are under way, and begins
                  no more.
                type: boolean
              retries:
                description: Raise it by one to try the blocked and failed VMs again.
                minimum: 0
                type: integer
              approvals:
                description: Raise it by one to approve the VMs that were added after
                  gate.approved was set.
                minimum: 0
                type: integer
              rollback:
                description: Takes every VM that has moved back to the source, and
                  stops the plan.
                type: boolean
              waveControls:
                description: Approves, releases or rolls back one wave, by its name.
                type: object
                additionalProperties:
                  description: Kept apart from the wave, because applying a manifest
                    replaces the whole list of waves.
                  type: object
                  properties:
                    approvals:
                      description: Raise it by one to approve the VMs that the wave
                        has now.
                      minimum: 0
                      type: integer
                    released:
                      description: Lifts holdAfter.
                      type: boolean
                    rollback:
                      description: Takes the wave's VMs back to the source, and stops
                        the plan.
                      type: boolean
          status:
            description: Bounded whatever the number of VMs. Each one's own status
              is on its import.
            type: object
            properties:
              conditions:
                type: array
                items:
                  required:
                  - type
                  - status
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastUpdateTime:
                      type: string
                    lastTransitionTime:
                      type: string
              message:
                type: string
              observedGeneration:
                type: integer
              workflowId:
                type: string
              phase:
                type: string
              wave:
                type: string
              progress:
                type: string
              total:
                type: object
                properties:
                  vms:
                    type: integer
                  unchecked:
                    description: Whose dry run has yet to end.
                    type: integer
                  waiting:
                    description: Begun, but not yet asked to shut down.
                    type: integer
                  importing:
                    type: integer
                  down:
                    description: Asked to shut down, and running on neither side yet.
                    type: integer
                  succeeded:
                    type: integer
                  rolledBack:
                    description: Taken back to the source by a rollback that someone
                      asked for.
                    type: integer
                  failed:
                    description: Blocked, failed, or given up with an all-or-nothing
                      wave.
                    type: integer
                  bytes:
                    description: What preflight expects to copy.
                    type: integer
              waves:
                type: array
                items:
                  required:
                  - name
                  type: object
                  properties:
                    vms:
                      type: integer
                    unchecked:
                      description: Whose dry run has yet to end.
                      type: integer
                    waiting:
                      description: Begun, but not yet asked to shut down.
                      type: integer
                    importing:
                      type: integer
                    down:
                      description: Asked to shut down, and running on neither side
                        yet.
                      type: integer
                    succeeded:
                      type: integer
                    rolledBack:
                      description: Taken back to the source by a rollback that someone
                        asked for.
                      type: integer
                    failed:
                      description: Blocked, failed, or given up with an all-or-nothing
                        wave.
                      type: integer
                    bytes:
                      description: What preflight expects to copy.
                      type: integer
                    name:
                      type: string
              problems:
                type: array
                items:
                  required:
                  - vm
                  - reason
                  - message
                  type: object
                  properties:
                    vm:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                description: The first twenty VMs that are blocked or have failed.
              unapproved:
                type: array
                items:
                  type: string
                description: The first twenty VMs that wait because the last approval
                  does not cover them.
              down:
                type: array
                items:
                  type: string
                description: The first hundred VMs that were asked to shut down, and
                  run on neither side yet.
              longestDowntimes:
                type: array
                items:
                  required:
                  - vm
                  - seconds
                  type: object
                  properties:
                    vm:
                      type: string
                    seconds:
                      type: integer
        required:
        - spec
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ippools.airship.airshipit.org
spec:
  group: airship.airshipit.org
  names:
    kind: IPPool
    plural: ippools
    singular: ippool
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Subnet
      type: string
      jsonPath: .spec.subnet
      priority: 0
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            required:
            - subnet
            - ranges
            - allocatedIPs
            - macPrefix
            - nextMAC
            type: object
            properties:
              subnet:
                type: string
              ranges:
                description: The static ranges that Vinos have asked for.
                type: array
                items:
                  required:
                  - start
                  - stop
                  type: object
                  properties:
                    start:
                      type: string
                    stop:
                      description: The last address of the range.
                      type: string
              allocatedIPs:
                type: array
                items:
                  required:
                  - ip
                  - mac
                  - allocatedTo
                  type: object
                  properties:
                    ip:
                      type: string
                    mac:
                      type: string
                    allocatedTo:
                      description: A node's bridge as NODE, or a VM's interface as
                        HOST/NETWORK.
                      type: string
              allocatedRanges:
                description: The DHCP blocks.
                type: array
                items:
                  required:
                  - start
                  - stop
                  - allocatedTo
                  type: object
                  properties:
                    start:
                      type: string
                    stop:
                      description: The last address of the range.
                      type: string
                    allocatedTo:
                      description: A node, or the empty string while the block is
                        free.
                      type: string
              macPrefix:
                description: The pool's first MAC.
                type: string
              nextMAC:
                type: string
          status:
            description: The fields that the status writer keeps on every kind that
              has room for them.
            type: object
            properties:
              conditions:
                type: array
                items:
                  required:
                  - type
                  - status
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastUpdateTime:
                      type: string
                    lastTransitionTime:
                      type: string
              message:
                type: string
              observedGeneration:
                type: integer
              workflowId:
                type: string
        required:
        - spec
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: livemigrations.wherry.dev
spec:
  group: wherry.dev
  names:
    kind: LiveMigration
    plural: livemigrations
    singular: livemigration
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: VM
      type: string
      jsonPath: .spec.vmName
      priority: 0
    - name: Source
      type: string
      jsonPath: .status.sourceNodeName
      priority: 0
    - name: Target
      type: string
      jsonPath: .status.targetNodeName
      priority: 0
    - name: Status
      type: string
      jsonPath: .status.phase
      priority: 0
    - name: Reason
      type: string
      jsonPath: .status.reason
      priority: 0
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            required:
            - vmName
            type: object
            properties:
              timeoutSeconds:
                description: How long moving one VM may take, retries included. After
                  that it is cancelled.
                maximum: 604800
                minimum: 1
                type: integer
              retries:
                description: How often a move is repeated after a failure that left
                  the guest running where it was.
                maximum: 10
                minimum: 0
                type: integer
              cancelled:
                description: Set it to cancel, and keep the object to read the result.
                type: boolean
              vmName:
                description: The VirtualMachine object, or for KubeVirt its instance.
                pattern: ^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$
                type: string
              backend:
                enum:
                - Virtink
                - KubeVirt
                - Proxmox
                type: string
                description: Needed only where more than one backend has a VM of this
                  name.
              targetNode:
                pattern: ^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$
                type: string
                description: Where to go; by default a node is chosen. Virtink cannot
                  be steered.
          status:
            type: object
            properties:
              conditions:
                type: array
                items:
                  required:
                  - type
                  - status
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastUpdateTime:
                      type: string
                    lastTransitionTime:
                      type: string
              message:
                type: string
              observedGeneration:
                type: integer
              workflowId:
                type: string
              phase:
                type: string
              reason:
                type: string
              backend:
                type: string
              sourceNodeName:
                type: string
              targetNodeName:
                type: string
              attempts:
                type: integer
              startedAt:
                type: string
              vmName:
                type: string
              vmUID:
                type: string
              sourceInstance:
                type: string
                description: The run of the VM that is to be moved. One that restarted
                  since is left alone.
        required:
        - spec
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeevacuations.wherry.dev
spec:
  group: wherry.dev
  names:
    kind: NodeEvacuation
    plural: nodeevacuations
    singular: nodeevacuation
  scope: Cluster
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Node
      type: string
      jsonPath: .spec.nodeName
      priority: 0
    - name: Status
      type: string
      jsonPath: .status.phase
      priority: 0
    - name: Moved
      type: string
      jsonPath: .status.progress
      priority: 0
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            required:
            - nodeName
            type: object
            properties:
              timeoutSeconds:
                description: How long moving one VM may take, retries included. After
                  that it is cancelled.
                maximum: 604800
                minimum: 1
                type: integer
              retries:
                description: How often a move is repeated after a failure that left
                  the guest running where it was.
                maximum: 10
                minimum: 0
                type: integer
              cancelled:
                description: Set it to cancel, and keep the object to read the result.
                type: boolean
              nodeName:
                description: The Kubernetes node to cordon and empty.
                pattern: ^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$
                type: string
              maxParallel:
                description: A move starts only while all evacuations together run
                  fewer than this.
                maximum: 100
                minimum: 1
                type: integer
              maxParallelPerNode:
                description: How many VMs may be leaving this node at once.
                maximum: 100
                minimum: 1
                type: integer
          status:
            type: object
            properties:
              conditions:
                type: array
                items:
                  required:
                  - type
                  - status
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastUpdateTime:
                      type: string
                    lastTransitionTime:
                      type: string
              message:
                type: string
              observedGeneration:
                type: integer
              workflowId:
                type: string
              phase:
                type: string
              nodeName:
                type: string
              progress:
                type: string
              vms:
                type: array
                items:
                  required:
                  - id
                  type: object
                  properties:
                    id:
                      description: Backend, namespace and name, joined by slashes.
                      type: string
                    state:
                      enum:
                      - Waiting
                      - Moving
                      - Moved
                      - Gone
                      - Unmigratable
                      - Failed
                      - Cancelled
                      type: string
                    targetNodeName:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
        required:
        - spec
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: openstacksources.migration.harvesterhci.io
spec:
  group: migration.harvesterhci.io
  names:
    kind: OpenstackSource
    plural: openstacksources
    singular: openstacksource
  scope: Namespaced
  versions:
  - name: v1beta1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Status
      type: string
      jsonPath: .status.status
      priority: 0
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            required:
            - credentials
            - endpoint
            type: object
            properties:
              credentials:
                required:
                - name
                type: object
                properties:
                  name:
                    minLength: 1
                    type: string
                  namespace:
                    type: string
                    description: Defaults to the namespace of the object that refers
                      to the Secret.
                description: 'A Secret with username, password, project_name and domain_name,
                  or with

                  application_credential_id and application_credential_secret; optionally
                  ca_cert.'
              insecureSkipTLSVerify:
                description: Accept any certificate. Prefer a CA certificate in the
                  credentials Secret.
                type: boolean
              maxConcurrentExports:
                description: How many VMs may be exported from this source at once,
                  by all workers together.
                type: integer
                minimum: 0
                exclusiveMinimum: true
              bandwidthLimit:
                description: The bytes a second that all imports together may read
                  from this source, such as 200M.
                x-kubernetes-int-or-string: true
              endpoint:
                description: Keystone's address, such as https://cloud.example.com:5000/v3.
                type: string
              region:
                description: May be left out if the cloud has only one.
                type: string
              uploadImageFormat:
                description: The format in which Cinder hands a volume to Glance.
                  Raw holds the zeros too.
                enum:
                - qcow2
                - raw
                type: string
              uploadImageTimeoutSeconds:
                description: How long OpenStack may take to make an image of one disk.
                type: integer
                minimum: 0
                exclusiveMinimum: true
              uploadImageRetryCount:
                description: Multiplied by uploadImageRetryDelay, replaces uploadImageTimeoutSeconds
                  if that is less.
                type: integer
              uploadImageRetryDelay:
                description: The longest pause, in seconds, between two looks at an
                  image; 10 if unset.
                type: integer
          status:
            type: object
            properties:
              conditions:
                type: array
                items:
                  required:
                  - type
                  - status
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastUpdateTime:
                      type: string
                    lastTransitionTime:
                      type: string
              message:
                type: string
              observedGeneration:
                type: integer
              workflowId:
                type: string
              status:
                enum:
                - clusterReady
                - clusterNotReady
                type: string
        required:
        - spec
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ovasources.migration.harvesterhci.io
spec:
  group: migration.harvesterhci.io
  names:
    kind: OvaSource
    plural: ovasources
    singular: ovasource
  scope: Namespaced
  versions:
  - name: v1beta1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Status
      type: string
      jsonPath: .status.status
      priority: 0
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            required:
            - url
            type: object
            properties:
              credentials:
                required:
                - name
                type: object
                properties:
                  name:
                    minLength: 1
                    type: string
                  namespace:
                    type: string
                    description: Defaults to the namespace of the object that refers
                      to the Secret.
                description: A Secret with any of the keys username, password and
                  ca.crt.
              insecureSkipTLSVerify:
                description: Accept any certificate. Prefer a CA certificate in the
                  credentials Secret.
                type: boolean
              maxConcurrentExports:
                description: How many VMs may be exported from this source at once,
                  by all workers together.
                type: integer
                minimum: 0
                exclusiveMinimum: true
              bandwidthLimit:
                description: The bytes a second that all imports together may read
                  from this source, such as 200M.
                x-kubernetes-int-or-string: true
              url:
                description: The http or https address of an .ova file.
                type: string
              httpTimeoutSeconds:
                description: How long a download may be silent; 0 for no limit.
                maximum: 2147483647
                minimum: 0
                type: integer
              deploymentOption:
                type: string
                description: One of the descriptor's configurations, if not its default.
          status:
            type: object
            properties:
              conditions:
                type: array
                items:
                  required:
                  - type
                  - status
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastUpdateTime:
                      type: string
                    lastTransitionTime:
                      type: string
              message:
                type: string
              observedGeneration:
                type: integer
              workflowId:
                type: string
              status:
                enum:
                - clusterReady
                - clusterNotReady
                type: string
        required:
        - spec
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: proxmoxconnections.proxmox.alperen.cloud
spec:
  group: proxmox.alperen.cloud
  names:
    kind: ProxmoxConnection
    plural: proxmoxconnections
    singular: proxmoxconnection
    shortNames:
    - pxc
  scope: Cluster
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Version
      type: string
      jsonPath: .status.version
      priority: 0
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 0
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            required:
            - endpoint
            type: object
            properties:
              endpoint:
                description: A host, a host and port, or a URL that ends in /api2/json.
                minLength: 1
                type: string
              insecureSkipVerify:
                description: Accept any certificate. Prefer a caCert in the Secret.
                type: boolean
              username:
                type: string
              password:
                type: string
              tokenID:
                type: string
              secret:
                type: string
              secretRef:
                required:
                - name
                type: object
                properties:
                  name:
                    minLength: 1
                    type: string
                  namespace:
                    type: string
                    description: Defaults to the namespace of the object that refers
                      to the Secret.
                description: A Secret with username and password, or tokenID and secret,
                  and optionally caCert.
              pool:
                pattern: ^[^,=\s]+$
                type: string
                description: The resource pool that new guests join.
          status:
            type: object
            properties:
              conditions:
                type: array
                items:
                  required:
                  - type
                  - status
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastUpdateTime:
                      type: string
                    lastTransitionTime:
                      type: string
              message:
                type: string
              observedGeneration:
                type: integer
              workflowId:
                type: string
              version:
                type: string
              connectionStatus:
                type: string
              missingPrivileges:
                type: array
                items:
                  type: string
        required:
        - spec
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: storagedownloadurls.proxmox.alperen.cloud
spec:
  group: proxmox.alperen.cloud
  names:
    kind: StorageDownloadURL
    plural: storagedownloadurls
    singular: storagedownloadurl
    shortNames:
    - sdu
  scope: Cluster
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Node
      type: string
      jsonPath: .spec.node
      priority: 0
    - name: Volume
      type: string
      jsonPath: .status.files[0].volume
      priority: 0
    - name: Status
      type: string
      jsonPath: .status.status
      priority: 0
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            required:
            - url
            - filename
            - node
            type: object
            properties:
              connectionRef:
                type: object
                properties:
                  name:
                    type: string
                description: Without it, the worker's PROXMOX_* variables are used.
              url:
                description: The node fetches it, and writes it to the task's log.
                type: string
              filename:
                maxLength: 255
                minLength: 1
                type: string
              content:
                enum:
                - iso
                - vztmpl
                - import
                type: string
              storage:
                pattern: ^[a-zA-Z][-_.a-zA-Z0-9]*$
                type: string
              node:
                pattern: ^[a-zA-Z0-9][-_.a-zA-Z0-9]*$
                type: string
              checksum:
                type: string
              checksumAlgorithm:
                type: string
                description: md5, sha1, sha224, sha256, sha384 or sha512.
              compression:
                type: string
                description: gz, lzo, zst or bz2. The checksum is that of the compressed
                  file.
              verifyCertificate:
                type: boolean
          status:
            type: object
            properties:
              conditions:
                type: array
                items:
                  required:
                  - type
                  - status
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastUpdateTime:
                      type: string
                    lastTransitionTime:
                      type: string
              message:
                type: string
              observedGeneration:
                type: integer
              workflowId:
                type: string
              status:
                type: string
              files:
                type: array
                items:
                  description: A file that an object has fetched, is about to fetch,
                    or has found.
                  required:
                  - node
                  - volume
                  - source
                  - origin
                  type: object
                  properties:
                    connection:
                      type: string
                    node:
                      type: string
                    shared:
                      description: All nodes see the same file.
                      type: boolean
                    volume:
                      type: string
                    source:
                      type: string
                    origin:
                      enum:
                      - Fetching
                      - Fetched
                      - Found
                      type: string
                    ctime:
                      type: integer
                      description: Tells a fetched file from a later one of the same
                        name.
                description: One file, or more while the object replaces it.
        required:
        - spec
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: vinoes.airship.airshipit.org
spec:
  group: airship.airshipit.org
  names:
    kind: Vino
    plural: vinoes
    singular: vino
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      priority: 0
    - name: Desired
      type: integer
      jsonPath: .status.desiredNodes
      priority: 0
    - name: Available
      type: integer
      jsonPath: .status.readyNodes
      priority: 0
    - name: Hosts
      type: integer
      jsonPath: .status.hosts
      priority: 0
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              nodeSelector:
                type: object
                properties:
                  matchLabels:
                    type: object
                    additionalProperties:
                      type: string
                description: The nodes to run on; all of them if omitted.
              configuration:
                type: object
                properties:
                  cpuExclude:
                    type: string
                    description: CPUs that guests must not use, such as 0-4,54-60.
                      Passed on to the pods.
                  redfishCredentialSecret:
                    type: object
                    properties:
                      name:
                        type: string
                      namespace:
                        type: string
                        description: Defaults to the Vino's namespace.
                    description: Has no effect.
              daemonSetOptions:
                type: object
                properties:
                  namespacedName:
                    type: object
                    properties:
                      name:
                        type: string
                      namespace:
                        type: string
                        description: Defaults to the Vino's namespace.
                    description: A ConfigMap whose key `template` holds a DaemonSet,
                      to use in place of the built-in one.
                  libvirtImage:
                    type: string
                    description: The image of the container named libvirt.
                  sushyImage:
                    type: string
                    description: The image of the template's container named sushy.
                  vinoBuilderImage:
                    type: string
                    description: The image of the template's container named vino-builder.
                  nodeAnnotatorImage:
                    type: string
                    description: The image of the template's container named labeler.
              readyTimeoutSeconds:
                description: How long pods may stay unready before that counts as
                  a failure.
                type: integer
                minimum: 0
                exclusiveMinimum: true
              networks:
                description: The networks of the VMs. Without bmcCredentials, only
                  passed on to the pods.
                x-kubernetes-preserve-unknown-fields: true
              nodes:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                description: The sets of VMs on each node. Without bmcCredentials,
                  only passed on to the pods.
              bmcCredentials:
                type: object
                properties:
                  username:
                    type: string
                  password:
                    type: string
                    description: Goes only into Secrets. Prefer secretRef, which keeps
                      it out of the Vino too.
                  secretRef:
                    required:
                    - name
                    type: object
                    properties:
                      name:
                        minLength: 1
                        type: string
                      namespace:
                        type: string
                        description: Defaults to the namespace of the object that
                          refers to the Secret.
                    description: A Secret with the keys username and password, in
                      place of those two fields.
                description: The login of the VMs' BMCs. With it, each VM in `nodes`
                  gets a BareMetalHost.
              nodeLabelKeysToCopy:
                type: array
                items:
                  type: string
                description: Labels that each BareMetalHost takes from its node.
              pxeBootImageHost:
                type: string
                description: Serves the VMs' iPXE boot file. The builder's default
                  is the node.
              pxeBootImageHostPort:
                type: integer
                description: The builder's default is 80.
          status:
            type: object
            properties:
              conditions:
                type: array
                items:
                  required:
                  - type
                  - status
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastUpdateTime:
                      type: string
                    lastTransitionTime:
                      type: string
              message:
                type: string
              observedGeneration:
                type: integer
              workflowId:
                type: string
              configMapReady:
                type: boolean
              daemonSetReady:
                type: boolean
              configMapRef:
                type: object
                properties:
                  name:
                    type: string
                  namespace:
                    type: string
              desiredNodes:
                type: integer
              readyNodes:
                type: integer
                description: Nodes on which a pod of the current spec and template
                  is available.
              ignoredFields:
                type: array
                items:
                  type: string
                description: Fields of the spec on which wherry does not act.
              desiredHosts:
                type: integer
              hosts:
                type: integer
                description: Those of the desired BareMetalHosts that exist.
              hostsInUse:
                type: integer
              pools:
                type: array
                items:
                  required:
                  - name
                  - network
                  - addresses
                  - freeAddresses
                  - freeBlocks
                  - nearlyFull
                  type: object
                  properties:
                    name:
                      type: string
                    network:
                      type: string
                    addresses:
                      description: In the network's static range.
                      type: integer
                    freeAddresses:
                      type: integer
                    freeBlocks:
                      type: integer
                    nearlyFull:
                      type: boolean
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: virtualmachineimports.migration.harvesterhci.io
spec:
  group: migration.harvesterhci.io
  names:
    kind: VirtualMachineImport
    plural: virtualmachineimports
    singular: virtualmachineimport
  scope: Namespaced
  versions:
  - name: v1beta1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Status
      type: string
      jsonPath: .status.importStatus
      priority: 0
    - name: Progress
      type: string
      jsonPath: .status.progress
      priority: 0
    - name: Passes
      type: integer
      jsonPath: .status.warm.passes
      priority: 1
    - name: Lag
      type: integer
      jsonPath: .status.warm.lagSeconds
      priority: 1
    - name: Estimate
      type: integer
      jsonPath: .status.warm.estimatedDowntimeSeconds
      priority: 1
    - name: Downtime
      type: integer
      jsonPath: .status.downtimeSeconds
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            required:
            - sourceCluster
            - virtualMachineName
            type: object
            properties:
              networkMapping:
                type: array
                items:
                  required:
                  - sourceNetwork
                  - destinationNetwork
                  type: object
                  properties:
                    sourceNetwork:
                      type: string
                    destinationNetwork:
                      description: A NetworkAttachmentDefinition, as name or namespace/name.
                      type: string
                    networkInterfaceModel:
                      enum:
                      - e1000
                      - e1000e
                      - ne2k_pci
                      - pcnet
                      - rtl8139
                      - virtio
                      type: string
              defaultNetworkInterfaceModel:
                enum:
                - e1000
                - e1000e
                - ne2k_pci
                - pcnet
                - rtl8139
                - virtio
                type: string
              defaultDiskBusType:
                description: Used when the source's controller is of no known type.
                type: string
              storageClass:
                type: string
              storageMapping:
                description: The storage class for the disks on a datastore. Other
                  disks get storageClass.
                type: array
                items:
                  required:
                  - sourceDatastore
                  - storageClass
                  type: object
                  properties:
                    sourceDatastore:
                      minLength: 1
                      type: string
                    storageClass:
                      minLength: 1
                      type: string
              destination:
                enum:
                - Harvester
                - KubeVirt
                type: string
                description: Harvester images, or CDI DataVolumes. By default Harvester,
                  where the cluster serves it.
              targetNamespace:
                pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                type: string
                description: The new VM's namespace, in which you must be allowed
                  to create VMs. By default, this one.
              labels:
                description: Labels for the new VM.
                type: object
                additionalProperties:
                  type: string
              forcePowerOff:
                type: boolean
              gracefulShutdownTimeoutSeconds:
                description: How long the guest may take to shut down.
                type: integer
              onShutdownTimeout:
                description: 'Fail never cuts power: the import ends, and the guest
                  goes on running.'
                enum:
                - PowerOff
                - Fail
                type: string
              skipPreflightChecks:
                description: 'Skips the checks for a misspelt sourceNetwork, VMware
                  Tools, the ESXi licence, the files of

                  CD-ROM images, and OpenStack''s quotas.'
                type: boolean
              allowSecondCopy:
                description: Import the VM even if the cluster already has a VM that
                  was made of it.
                type: boolean
              leaveHalted:
                description: Create the new VM but do not start it.
                type: boolean
              onFailure:
                description: Keep leaves everything as it is for inspection, so the
                  source may stay off.
                enum:
                - Rollback
                - Keep
                type: string
              transfer:
                enum:
                - Image
                - Direct
                type: string
                description: 'Image has the cluster fetch each disk from a worker''s
                  spool. Direct writes it straight into

                  its volume. The default is Image, unless the operator has changed
                  it.'
              warm:
                type: object
                properties:
                  intervalSeconds:
                    description: From the end of one pass to the start of the next.
                    type: integer
                    minimum: 0
                    exclusiveMinimum: true
                  maxDowntimeSeconds:
                    description: The source is shut down only when the estimate of
                      the downtime is within this.
                    type: integer
                    minimum: 0
                    exclusiveMinimum: true
                  fullComparison:
                    description: Compare every byte once the source is off. That time
                      comes on top of maxDowntimeSeconds.
                    type: boolean
                  onOverrun:
                    description: If the last pass takes much longer than was estimated,
                      start the source again, or wait.
                    enum:
                    - Restart
                    - Wait
                    type: string
                description: 'Copy while the VM runs, and shut it down only for the
                  last changes. Write {} for the

                  defaults. It needs a VmwareSource, and implies the transfer Direct.'
              reader:
                enum:
                - ExportLease
                - NFC
                - NBD
                type: string
                description: 'How the disks of a VmwareSource are read. The default
                  is NFC for a warm import, and

                  ExportLease for any other. NFC and NBD imply the transfer Direct.'
              convertGuest:
                type: object
                properties:
                  luksSecret:
                    maxLength: 253
                    pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                    type: string
                    description: A Secret in the import's namespace. Each of its values
                      is tried as a passphrase.
                  root:
                    pattern: ^(btrfsvol:)?/dev/\S+$
                    type: string
                    description: The root filesystem, such as /dev/sda2, if the disks
                      hold several operating systems.
                description: 'Make the guest fit for KVM with virt-v2v, and keep its
                  NICs'' names and addresses. Write {}

                  for the defaults. It implies the transfer Direct.'
              guestCheck:
                type: object
                properties:
                  agent:
                    description: The QEMU guest agent answers.
                    type: boolean
                  addresses:
                    description: The guest agent reports each of these.
                    type: array
                    items:
                      type: string
                  sourceAddresses:
                    description: It also reports the static IPv4 addresses that the
                      source VM had on its mapped NICs.
                    type: boolean
                  tcpPorts:
                    description: The guest accepts a connection from the worker on
                      each of these.
                    type: array
                    items:
                      maximum: 65535
                      minimum: 1
                      type: integer
                  job:
                    maxLength: 253
                    pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                    type: string
                    description: A Job made from this CronJob succeeds. It runs once
                      all else holds.
                  timeoutSeconds:
                    description: From the new VM being ready. Then the import rolls
                      back.
                    type: integer
                    minimum: 0
                    exclusiveMinimum: true
                description: Succeed only once the guest is seen to be up, and else
                  roll back.
              beforeShutdown:
                required:
                - job
                type: object
                properties:
                  job:
                    description: The source VM is shut down only after a Job made
                      from this CronJob has succeeded.
                    maxLength: 253
                    pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                    type: string
                  timeoutSeconds:
                    type: integer
                    minimum: 0
                    exclusiveMinimum: true
              volumes:
                description: The claims of a Direct transfer. An entry for one disk
                  goes before an entry for all.
                type: array
                items:
                  type: object
                  properties:
                    disk:
                      minimum: 0
                      type: integer
                      description: The disk's place in the boot order, from 0. Without
                        it, the entry is for all disks.
                    storageClass:
                      type: string
                    volumeMode:
                      enum:
                      - Block
                      - Filesystem
                      type: string
                      description: By default, what CDI's StorageProfile prefers.
                        Longhorn gets Block, others Filesystem.
                    accessMode:
                      enum:
                      - ReadWriteOnce
                      - ReadWriteMany
                      type: string
                      description: A VM can be live-migrated only with ReadWriteMany.
              bandwidthLimit:
                description: The bytes a second that this import may read from its
                  source, such as 50M.
                x-kubernetes-int-or-string: true
              imageFormat:
                description: The format in which the destination fetches the disks.
                enum:
                - qcow2
                - raw
                type: string
              overrides:
                type: object
                properties:
                  cpus:
                    type: integer
                    minimum: 0
                    exclusiveMinimum: true
                    description: The total number of vCPUs.
                  coresPerSocket:
                    type: integer
                    minimum: 0
                    exclusiveMinimum: true
                  memoryMiB:
                    type: integer
                    minimum: 0
                    exclusiveMinimum: true
                  diskBus:
                    enum:
                    - virtio
                    - sata
                    - scsi
                    - usb
                    type: string
                    description: The bus of every disk. sata needs no driver in the
                      guest.
                  esxiHost:
                    type: string
                    description: host or host:port to download disks from, when workers
                      cannot reach the host's own name.
              timeouts:
                type: object
                properties:
                  sourceSeconds:
                    description: For the source object to exist and be ready.
                    type: integer
                    minimum: 0
                    exclusiveMinimum: true
                  queueSeconds:
                    description: For a free export slot.
                    type: integer
                    minimum: 0
                    exclusiveMinimum: true
                  volumeSeconds:
                    description: For the destination to fetch one disk, and again
                      for Longhorn to attach the volumes.
                    type: integer
                    minimum: 0
                    exclusiveMinimum: true
                  transferPodSeconds:
                    description: For a transfer pod or a conversion pod to start,
                      and again for it to go.
                    type: integer
                    minimum: 0
                    exclusiveMinimum: true
                  conversionSeconds:
                    description: For the conversion of the guest, once its pod runs.
                    type: integer
                    minimum: 0
                    exclusiveMinimum: true
                  bootSeconds:
                    description: For the new VM to become ready, once its volumes
                      are attached.
                    type: integer
                    minimum: 0
                    exclusiveMinimum: true
                  holdSeconds:
                    description: For a hold to be lifted. The source is off meanwhile.
                    type: integer
                    minimum: 0
                    exclusiveMinimum: true
                  overrunSeconds:
                    description: For a warm import's last pass, beyond maxDowntimeSeconds.
                    minimum: 0
                    type: integer
                  sourceOffSeconds:
                    type: integer
                    minimum: 0
                    exclusiveMinimum: true
                    description: From the request to shut down until the new VM is
                      ready. Then the import rolls back.
              gate:
                type: object
                properties:
                  notBefore:
                    format: date-time
                    type: string
                    description: Nothing is shut down before this time.
                  notAfter:
                    format: date-time
                    type: string
                    description: Nothing is shut down after this time. What is already
                      off goes on.
                  requireApproval:
                    description: Nothing is shut down until approved is true.
                    type: boolean
                  approved:
                    type: boolean
                description: When the source may be shut down.
              paused:
                description: Keeps the gate shut. No effect once the source is shut
                  down.
                type: boolean
              hold:
                enum:
                - BeforeStart
                - BeforeFinish
                type: string
                description: Stop, still able to roll back, before starting the new
                  VM or before finishing.
              cancelled:
                description: Rolls an unfinished import back, and keeps the object.
                type: boolean
              rollback:
                description: 'Takes a finished import back: halts the new VM, keeps
                  its volumes, and starts the source.

                  What was written since the cutover does not return. An unfinished
                  import is cancelled.'
                type: boolean
              rehearsal:
                type: object
                properties:
                  name:
                    description: Each new name begins a rehearsal, as soon as the
                      copy is in sync.
                    maxLength: 63
                    minLength: 1
                    type: string
                  network:
                    pattern: ^([a-z0-9-]+/)?[a-z0-9.-]+$
                    type: string
                    description: A NetworkAttachmentDefinition for tests. Without
                      it, the copy has no NIC.
                  keepSeconds:
                    description: How long the copy goes on running for a person to
                      look at. Passes wait meanwhile.
                    minimum: 0
                    type: integer
                description: Boot an isolated, throwaway copy of a warm import's VM.
              sourceCluster:
                required:
                - kind
                - name
                type: object
                properties:
                  apiVersion:
                    type: string
                  kind:
                    type: string
                  name:
                    minLength: 1
                    type: string
                  namespace:
                    type: string
                    description: Defaults to the import's namespace.
                  uid:
                    type: string
                  resourceVersion:
                    type: string
                  fieldPath:
                    type: string
              virtualMachineName:
                minLength: 1
                type: string
              folder:
                description: The VM's folder, below the datacenter's vm folder.
                type: string
              targetName:
                pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                type: string
                description: The new VM's name. By default it is derived from virtualMachineName.
              dryRun:
                description: Stop after preflight and show the plan in status.
                type: boolean
          status:
            type: object
            properties:
              conditions:
                type: array
                items:
                  required: &id001
                  - type
                  - status
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      enum: &id002
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastUpdateTime:
                      type: string
                    lastTransitionTime:
                      type: string
              message:
                type: string
              observedGeneration:
                type: integer
              workflowId:
                type: string
              importStatus:
                type: string
              importConditions:
                type: array
                items:
                  required: *id001
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      enum: *id002
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastUpdateTime:
                      type: string
                    lastTransitionTime:
                      type: string
              importedVirtualMachineName:
                type: string
              targetNamespace:
                type: string
                description: The new VM's namespace, if it is not this one.
              newVirtualMachine:
                type: string
              diskImportStatus:
                type: array
                items:
                  required:
                  - diskName
                  type: object
                  properties:
                    diskName:
                      type: string
                    diskSize:
                      type: integer
                    diskLocalPath:
                      type: string
                    diskRoute:
                      type: string
                    VirtualMachineImage:
                      type: string
                    diskConditions:
                      type: array
                      items:
                        required: *id001
                        type: object
                        properties:
                          type:
                            type: string
                          status:
                            enum: *id002
                            type: string
                          reason:
                            type: string
                          message:
                            type: string
                          observedGeneration:
                            type: integer
                          lastUpdateTime:
                            type: string
                          lastTransitionTime:
                            type: string
                    busType:
                      type: string
                    exportedPercent:
                      type: integer
                    deliveredPercent:
                      type: integer
                    sourceDigest:
                      type: string
                      description: The digest of the bytes received, which matched
                        the one that the source gave.
                    checksum:
                      type: string
                      description: The digest of the image, as given to the destination.
                    volumeState:
                      enum:
                      - copied
                      - converting
                      - converted
                      type: string
                      description: Only with convertGuest. A VM is started on no volume
                        but a converted one.
              progress:
                type: string
              findings:
                type: array
                items:
                  required: &id003
                  - reason
                  - message
                  type: object
                  properties:
                    severity:
                      enum: &id004
                      - Error
                      - Warning
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    remedy:
                      type: string
              plan:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                description: What a dry run would have done.
              bytesToCopy:
                type: integer
                description: What preflight expects to copy.
              startTime:
                format: date-time
                type: string
                description: When the import began, not counting a dry run.
              shutdownTime:
                format: date-time
                type: string
                description: When the source was asked to shut down, or was found
                  off.
              completionTime:
                format: date-time
                type: string
                description: When the import succeeded or failed.
              rollbackTime:
                format: date-time
                type: string
                description: When the rollback of the finished import ended.
              downtimeSeconds:
                type: integer
              warm:
                type: object
                properties:
                  passes:
                    type: integer
                  inSync:
                    description: Whether the volumes hold all disks as they were at
                      syncedAt.
                    type: boolean
                  verified:
                    description: Whether a comparison of every byte has found nothing
                      that the passes had missed.
                    type: boolean
                  syncedAt:
                    format: date-time
                    type: string
                  lagSeconds:
                    type: integer
                    description: The age of syncedAt. It is brought up to date once
                      a minute.
                  estimatedDowntimeSeconds:
                    type: integer
                    description: From the source being off until the new VM runs,
                      going by the passes so far.
                  estimatedConversionSeconds:
                    type: integer
                    description: The part of that which convertGuest takes. It is
                      known only after a rehearsal.
                  lastPassBytes:
                    type: integer
                    description: What the last pass read from the source.
                  repaired:
                    type: integer
                    description: How many ranges differed although the source had
                      not listed them as changed.
                  failedCutovers:
                    type: integer
                  lastCutoverFailure:
                    type: string
                  rehearsal:
                    required:
                    - name
                    - phase
                    - message
                    - virtualMachine
                    - startedAt
                    type: object
                    properties:
                      name:
                        type: string
                      phase:
                        description: Kept means that it has passed, and that the copy
                          is still running.
                        enum:
                        - Booting
                        - Kept
                        - Passed
                        - Failed
                        type: string
                      message:
                        type: string
                      virtualMachine:
                        type: string
                      startedAt:
                        format: date-time
                        type: string
                      bootSeconds:
                        type: integer
                        description: From the creation of the copy until it was ready.
                      keptUntil:
                        format: date-time
                        type: string
                      conversion:
                        required: &id005
                        - guestOs
                        - changes
                        - nicNames
                        - hasGuestAgent
                        - seconds
                        type: object
                        properties:
                          guestOs:
                            type: string
                          changes:
                            description: Empty if the guest needed nothing.
                            type: array
                            items:
                              type: string
                          nicNames:
                            description: The name that a Linux guest gives to each
                              MAC.
                            type: object
                            additionalProperties:
                              type: string
                          hasGuestAgent:
                            type: boolean
                          seconds:
                            type: integer
                          findings:
                            type: array
                            items:
                              required: *id003
                              type: object
                              properties:
                                severity:
                                  enum: *id004
                                  type: string
                                reason:
                                  type: string
                                message:
                                  type: string
                                remedy:
                                  type: string
                      proved:
                        type: array
                        items:
                          type: string
                        description: What the guest agent has shown, of what guestCheck
                          asks.
              conversion:
                required: *id005
                type: object
                properties:
                  guestOs:
                    type: string
                  changes:
                    description: Empty if the guest needed nothing.
                    type: array
                    items:
                      type: string
                  nicNames:
                    description: The name that a Linux guest gives to each MAC.
                    type: object
                    additionalProperties:
                      type: string
                  hasGuestAgent:
                    type: boolean
                  seconds:
                    type: integer
                  findings:
                    type: array
                    items:
                      required: *id003
                      type: object
                      properties:
                        severity:
                          enum: *id004
                          type: string
                        reason:
                          type: string
                        message:
                          type: string
                        remedy:
                          type: string
              proved:
                type: array
                items:
                  type: string
                description: What was seen of the new VM before the import reported
                  success.
              origin:
                description: The source VM of an import that has succeeded, by which
                  a rollback finds it.
                required:
                - id
                - name
                - targetNamespace
                type: object
                properties:
                  id:
                    type: string
                  name:
                    type: string
                  identity:
                    type: string
                    description: None for something that cannot run, such as a file.
                  firmwareUuid:
                    type: string
                  wasRunning:
                    type: boolean
                  disks:
                    type: array
                    items:
                      required:
                      - id
                      - capacity
                      type: object
                      properties:
                        id:
                          type: string
                        capacity:
                          type: integer
                  targetNamespace:
                    type: string
        required:
        - spec
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: virtualmachines.proxmox.alperen.cloud
spec:
  group: proxmox.alperen.cloud
  names:
    kind: VirtualMachine
    plural: virtualmachines
    singular: virtualmachine
    shortNames:
    - vm
  scope: Cluster
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Node
      type: string
      jsonPath: .status.status.node
      priority: 0
    - name: ID
      type: integer
      jsonPath: .status.status.id
      priority: 0
    - name: State
      type: string
      jsonPath: .status.status.state
      priority: 0
    - name: Uptime
      type: string
      jsonPath: .status.status.uptime
      priority: 0
    - name: IP Address
      type: string
      jsonPath: .status.status.IPAddress
      priority: 0
    - name: OS Info
      type: string
      jsonPath: .status.status.OSInfo
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            required:
            - name
            - nodeName
            type: object
            properties:
              connectionRef:
                type: object
                properties:
                  name:
                    type: string
                description: Without it, the worker's PROXMOX_* variables are used.
              name:
                description: The guest's name in Proxmox.
                pattern: ^[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?(\.[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?)*$
                type: string
              nodeName:
                description: Where the guest is created. If it is moved, it is followed.
                pattern: ^[a-zA-Z0-9][-_.a-zA-Z0-9]*$
                type: string
              adopt:
                required:
                - id
                type: object
                properties:
                  id:
                    description: The id of a guest that exists, and that has the name
                      in spec.name.
                    minimum: 100
                    type: integer
                description: Manage this guest, and never create one. It is kept unless
                  deletionProtection is false.
              template:
                type: object
                properties:
                  cores:
                    type: integer
                    minimum: 0
                    exclusiveMinimum: true
                    description: Per socket.
                  socket:
                    type: integer
                    minimum: 0
                    exclusiveMinimum: true
                  memory:
                    minimum: 16
                    type: integer
                    description: MiB.
                  disk:
                    type: array
                    items:
                      required:
                      - storage
                      - size
                      - device
                      type: object
                      properties:
                        storage:
                          pattern: ^[^,=\s]+$
                          type: string
                        size:
                          description: GiB. A disk can grow, but not shrink.
                          type: integer
                          minimum: 0
                          exclusiveMinimum: true
                        device:
                          pattern: ^(scsi|virtio|sata|ide)[0-9]+$
                          type: string
                  network:
                    type: array
                    items:
                      required:
                      - model
                      - bridge
                      type: object
                      properties:
                        model:
                          type: string
                        bridge:
                          type: string
                  pciDevices:
                    type: array
                    items:
                      required: &id001
                      - deviceID
                      type: object
                      properties:
                        type:
                          enum: &id002
                          - raw
                          - mapped
                          type: string
                        deviceID:
                          pattern: ^[^,=\s]+$
                          type: string
                        primaryGPU:
                          type: boolean
                        pcie:
                          type: boolean
                  cloudInitConfig:
                    type: object
                    properties:
                      user:
                        type: string
                      password:
                        type: string
                        description: Readable by all who can read this object. Prefer
                          passwordFrom.
                      passwordFrom:
                        required: &id003
                        - name
                        - key
                        type: object
                        properties:
                          name:
                            minLength: 1
                            type: string
                          namespace:
                            type: string
                            description: Defaults to the namespace of the object that
                              refers to the Secret.
                          key:
                            type: string
                          optional:
                            type: boolean
                      dnsDomain:
                        type: string
                      dnsServers:
                        type: array
                        items:
                          type: string
                      sshKeys:
                        type: array
                        items:
                          type: string
                      upgradePackages:
                        type: boolean
                      ipConfig:
                        type: object
                        properties:
                          ip:
                            type: string
                          cidr:
                            type: string
                          gateway:
                            type: string
                          ipv6:
                            type: string
                          gatewayIPv6:
                            type: string
                      custom:
                        type: object
                        properties:
                          userData:
                            type: string
                          metaData:
                            type: string
                          networkData:
                            type: string
                          vendorData:
                            type: string
                  name:
                    description: The guest to clone.
                    type: string
                  deleteProtection:
                    description: An early spelling of spec.deletionProtection.
                    type: boolean
                  enableAutostart:
                    description: An early spelling of spec.enableAutoStart.
                    type: boolean
              vmSpec:
                type: object
                properties:
                  cores:
                    type: integer
                    minimum: 0
                    exclusiveMinimum: true
                    description: Per socket.
                  socket:
                    type: integer
                    minimum: 0
                    exclusiveMinimum: true
                  memory:
                    minimum: 16
                    type: integer
                    description: MiB.
                  disk:
                    x-kubernetes-preserve-unknown-fields: true
                  network:
                    x-kubernetes-preserve-unknown-fields: true
                  pciDevices:
                    type: array
                    items:
                      required: *id001
                      type: object
                      properties:
                        type:
                          enum: *id002
                          type: string
                        deviceID:
                          pattern: ^[^,=\s]+$
                          type: string
                        primaryGPU:
                          type: boolean
                        pcie:
                          type: boolean
                  cloudInitConfig:
                    type: object
                    properties:
                      user:
                        type: string
                      password:
                        type: string
                        description: Readable by all who can read this object. Prefer
                          passwordFrom.
                      passwordFrom:
                        required: *id003
                        type: object
                        properties:
                          name:
                            minLength: 1
                            type: string
                          namespace:
                            type: string
                            description: Defaults to the namespace of the object that
                              refers to the Secret.
                          key:
                            type: string
                          optional:
                            type: boolean
                      dnsDomain:
                        type: string
                      dnsServers:
                        type: array
                        items:
                          type: string
                      sshKeys:
                        type: array
                        items:
                          type: string
                      upgradePackages:
                        type: boolean
                      ipConfig:
                        type: object
                        properties:
                          ip:
                            type: string
                          cidr:
                            type: string
                          gateway:
                            type: string
                          ipv6:
                            type: string
                          gatewayIPv6:
                            type: string
                      custom:
                        type: object
                        properties:
                          userData:
                            type: string
                          metaData:
                            type: string
                          networkData:
                            type: string
                          vendorData:
                            type: string
                  osImage:
                    description: A key of the guest's config, and its value.
                    type: object
                    properties:
                      name:
                        type: string
                      value:
                        type: string
              additionalConfig:
                description: Raw keys of the guest's config.
                type: object
                additionalProperties:
                  type: string
              deletionProtection:
                description: Leave the guest behind when this object is deleted.
                type: boolean
              enableAutoStart:
                description: Start the guest whenever it is found stopped.
                type: boolean
          status:
            type: object
            properties:
              conditions:
                type: array
                items:
                  required:
                  - type
                  - status
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastUpdateTime:
                      type: string
                    lastTransitionTime:
                      type: string
              message:
                type: string
              observedGeneration:
                type: integer
              workflowId:
                type: string
              status:
                type: object
                properties:
                  state:
                    type: string
                  node:
                    type: string
                  uptime:
                    type: string
                  id:
                    type: integer
                  IPAddress:
                    type: string
                  OSInfo:
                    type: string
                  cpus:
                    type: integer
                  memory:
                    type: integer
              lastObserved:
                type: string
        required:
        - spec
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: virtualmachinesets.proxmox.alperen.cloud
spec:
  group: proxmox.alperen.cloud
  names:
    kind: VirtualMachineSet
    plural: virtualmachinesets
    singular: virtualmachineset
    shortNames:
    - vmset
  scope: Cluster
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
        labelSelectorPath: .status.selector
    additionalPrinterColumns:
    - name: Replicas
      type: integer
      jsonPath: .spec.replicas
      priority: 0
    - name: Ready
      type: integer
      jsonPath: .status.readyReplicas
      priority: 0
    - name: Up-to-date
      type: integer
      jsonPath: .status.updatedReplicas
      priority: 0
    - name: Node
      type: string
      jsonPath: .spec.nodeName
      priority: 0
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            required:
            - replicas
            - nodeName
            type: object
            properties:
              connectionRef:
                type: object
                properties:
                  name:
                    type: string
                description: Without it, the worker's PROXMOX_* variables are used.
              replicas:
                minimum: 0
                type: integer
              nodeName:
                pattern: ^[a-zA-Z0-9][-_.a-zA-Z0-9]*$
                type: string
              template:
                type: object
                properties:
                  cores:
                    type: integer
                    minimum: 0
                    exclusiveMinimum: true
                    description: Per socket.
                  socket:
                    type: integer
                    minimum: 0
                    exclusiveMinimum: true
                  memory:
                    minimum: 16
                    type: integer
                    description: MiB.
                  disk:
                    type: array
                    items:
                      required:
                      - storage
                      - size
                      - device
                      type: object
                      properties:
                        storage:
                          pattern: ^[^,=\s]+$
                          type: string
                        size:
                          description: GiB. A disk can grow, but not shrink.
                          type: integer
                          minimum: 0
                          exclusiveMinimum: true
                        device:
                          description: A bus without a number gets the disk's place
                            in the list.
                          pattern: ^(scsi|virtio|sata|ide)[0-9]*$
                          type: string
                  network:
                    type: array
                    items:
                      required:
                      - model
                      - bridge
                      type: object
                      properties:
                        model:
                          type: string
                        bridge:
                          type: string
                  pciDevices:
                    type: array
                    items:
                      required: &id001
                      - deviceID
                      type: object
                      properties:
                        type:
                          enum: &id002
                          - raw
                          - mapped
                          type: string
                        deviceID:
                          pattern: ^[^,=\s]+$
                          type: string
                        primaryGPU:
                          type: boolean
                        pcie:
                          type: boolean
                  cloudInitConfig:
                    type: object
                    properties:
                      user:
                        type: string
                      password:
                        type: string
                        description: Readable by all who can read this object. Prefer
                          passwordFrom.
                      passwordFrom:
                        required:
                        - name
                        - key
                        type: object
                        properties:
                          name:
                            minLength: 1
                            type: string
                          namespace:
                            type: string
                            description: Defaults to the namespace of the object that
                              refers to the Secret.
                          key:
                            type: string
                          optional:
                            type: boolean
                      dnsDomain:
                        type: string
                      dnsServers:
                        type: array
                        items:
                          type: string
                      sshKeys:
                        type: array
                        items:
                          type: string
                      upgradePackages:
                        type: boolean
                      ipConfig:
                        type: object
                        properties:
                          ip:
                            type: string
                          cidr:
                            type: string
                          gateway:
                            type: string
                          ipv6:
                            type: string
                          gatewayIPv6:
                            type: string
                      custom:
                        type: object
                        properties:
                          userData:
                            type: string
                          metaData:
                            type: string
                          networkData:
                            type: string
                          vendorData:
                            type: string
                  name:
                    description: The guest to clone.
                    type: string
                  deleteProtection:
                    description: An early spelling of spec.deletionProtection.
                    type: boolean
                  enableAutostart:
                    description: An early spelling of spec.enableAutoStart.
                    type: boolean
              pciDevices:
                required:
                - mode
                - devices
                type: object
                properties:
                  mode:
                    description: shared gives each member the whole list; dedicated
                      gives member i item i.
                    enum:
                    - shared
                    - dedicated
                    type: string
                  devices:
                    type: array
                    items:
                      required: *id001
                      type: object
                      properties:
                        type:
                          enum: *id002
                          type: string
                        deviceID:
                          pattern: ^[^,=\s]+$
                          type: string
                        primaryGPU:
                          type: boolean
                        pcie:
                          type: boolean
                description: Replaces template.pciDevices.
              additionalConfig:
                type: object
                additionalProperties:
                  type: string
              deletionProtection:
                description: Leave a member's guest behind when the member or the
                  set is deleted.
                type: boolean
              enableAutoStart:
                type: boolean
          status:
            type: object
            properties:
              conditions:
                type: array
                items:
                  required:
                  - type
                  - status
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastUpdateTime:
                      type: string
                    lastTransitionTime:
                      type: string
              message:
                type: string
              observedGeneration:
                type: integer
              workflowId:
                type: string
              replicas:
                type: integer
              readyReplicas:
                type: integer
              updatedReplicas:
                type: integer
              selector:
                type: string
              observedLabels:
                type: string
                description: A digest of the labels that were passed on to the members.
        required:
        - spec
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: virtualmachinesnapshotpolicies.proxmox.alperen.cloud
spec:
  group: proxmox.alperen.cloud
  names:
    kind: VirtualMachineSnapshotPolicy
    plural: virtualmachinesnapshotpolicies
    singular: virtualmachinesnapshotpolicy
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Schedule
      type: string
      jsonPath: .spec.snapshotSchedule
      priority: 0
    - name: Keep
      type: integer
      jsonPath: .spec.keep
      priority: 0
    - name: Last run
      type: date
      jsonPath: .status.lastRun.time
      priority: 0
    - name: Failed
      type: integer
      jsonPath: .status.lastRun.failed
      priority: 0
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              snapshotSchedule:
                description: Cron, in UTC unless it begins with CRON_TZ=. Also @daily
                  and @every 6h.
                type: string
              labelSelector:
                type: object
                properties:
                  matchLabels:
                    type: object
                    additionalProperties:
                      pattern: ^[-_./a-zA-Z0-9]*$
                      type: string
                  matchExpressions:
                    type: array
                    items:
                      required:
                      - key
                      - operator
                      type: object
                      properties:
                        key:
                          minLength: 1
                          pattern: ^[-_./a-zA-Z0-9]*$
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          type: array
                          items:
                            pattern: ^[-_./a-zA-Z0-9]*$
                            type: string
                description: An empty one selects every machine.
              namespaceSelector:
                type: object
                properties:
                  namespaces:
                    type: array
                    items:
                      type: string
                description: Applies only to machines that have a namespace.
              keep:
                type: integer
                minimum: 0
                exclusiveMinimum: true
                description: How many of this policy's snapshots each machine keeps.
                  By default, all.
              connectionRef:
                type: object
                properties:
                  name:
                    type: string
                description: Has no effect. Each machine's connection is used.
          status:
            type: object
            properties:
              conditions:
                type: array
                items:
                  required:
                  - type
                  - status
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastUpdateTime:
                      type: string
                    lastTransitionTime:
                      type: string
              message:
                type: string
              observedGeneration:
                type: integer
              workflowId:
                type: string
              lastRun:
                required:
                - time
                - taken
                - failed
                - pruned
                type: object
                properties:
                  time:
                    type: string
                  taken:
                    type: integer
                  failed:
                    type: integer
                  pruned:
                    type: integer
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: virtualmachinesnapshots.proxmox.alperen.cloud
spec:
  group: proxmox.alperen.cloud
  names:
    kind: VirtualMachineSnapshot
    plural: virtualmachinesnapshots
    singular: virtualmachinesnapshot
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Machine
      type: string
      jsonPath: .spec.virtualMachineName
      priority: 0
    - name: Snapshot
      type: string
      jsonPath: .status.snapshotName
      priority: 0
    - name: Status
      type: string
      jsonPath: .status.status
      priority: 0
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            required:
            - virtualMachineName
            type: object
            properties:
              virtualMachineName:
                description: The name of the VirtualMachine object.
                pattern: ^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$
                type: string
              snapshotName:
                pattern: ^[a-zA-Z][-_a-zA-Z0-9]{1,39}$
                type: string
                description: By default it is made from the time at which this object
                  was created.
              deletionPolicy:
                description: Whether deleting this object deletes the snapshot.
                enum:
                - Retain
                - Delete
                type: string
              connectionRef:
                type: object
                properties:
                  name:
                    type: string
                description: Has no effect. The machine's connection is used.
              timestamp:
                type: string
                description: Has no effect. See status.takenAt.
          status:
            type: object
            properties:
              conditions:
                type: array
                items:
                  required:
                  - type
                  - status
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastUpdateTime:
                      type: string
                    lastTransitionTime:
                      type: string
              message:
                type: string
              observedGeneration:
                type: integer
              workflowId:
                type: string
              status:
                type: string
              errorMessage:
                type: string
              snapshotName:
                type: string
              virtualMachineName:
                type: string
              takenAt:
                type: string
        required:
        - spec
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: virtualmachinetemplates.proxmox.alperen.cloud
spec:
  group: proxmox.alperen.cloud
  names:
    kind: VirtualMachineTemplate
    plural: virtualmachinetemplates
    singular: virtualmachinetemplate
    shortNames:
    - vmt
  scope: Cluster
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Node
      type: string
      jsonPath: .status.node
      priority: 0
    - name: ID
      type: integer
      jsonPath: .status.id
      priority: 0
    - name: Image
      type: string
      jsonPath: .spec.imageConfig.filename
      priority: 0
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      priority: 0
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            required:
            - name
            - node
            - imageConfig
            type: object
            properties:
              connectionRef:
                type: object
                properties:
                  name:
                    type: string
                description: Without it, the worker's PROXMOX_* variables are used.
              name:
                pattern: ^[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?(\.[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?)*$
                type: string
              deletionProtection:
                description: Leave the guest behind when this object is deleted, and
                  never replace it.
                type: boolean
              replaceOnImageChange:
                description: When the image changes, destroy the guest and its data,
                  and make a new one.
                type: boolean
              node:
                pattern: ^[a-zA-Z0-9][-_.a-zA-Z0-9]*$
                type: string
              imageConfig:
                required:
                - url
                - filename
                type: object
                properties:
                  url:
                    description: The node fetches it, and writes it to the task's
                      log.
                    type: string
                  filename:
                    maxLength: 255
                    minLength: 1
                    type: string
                  content:
                    enum:
                    - iso
                    - vztmpl
                    - import
                    type: string
                  storage:
                    pattern: ^[a-zA-Z][-_.a-zA-Z0-9]*$
                    type: string
                  node:
                    type: string
                    description: Has no effect. The image is fetched by the template's
                      node.
                  checksum:
                    type: string
                  checksumAlgorithm:
                    type: string
                    description: md5, sha1, sha224, sha256, sha384 or sha512.
                  compression:
                    type: string
                    description: gz, lzo, zst or bz2. The checksum is that of the
                      compressed file.
                  verifyCertificate:
                    type: boolean
              virtualMachineConfig:
                type: object
                properties:
                  sockets:
                    type: integer
                    minimum: 0
                    exclusiveMinimum: true
                  cores:
                    type: integer
                    minimum: 0
                    exclusiveMinimum: true
                  memory:
                    description: MiB.
                    minimum: 16
                    type: integer
                  storage:
                    description: Where the disk goes. Changing it later does not move
                      the disk.
                    pattern: ^[a-zA-Z][-_.a-zA-Z0-9]*$
                    type: string
                  network:
                    type: object
                    properties:
                      model:
                        type: string
                      bridge:
                        type: string
              cloudInitConfig:
                type: object
                properties:
                  user:
                    type: string
                  password:
                    type: string
                    description: Readable by all who can read this object. Prefer
                      passwordFrom.
                  passwordFrom:
                    required:
                    - name
                    - key
                    type: object
                    properties:
                      name:
                        minLength: 1
                        type: string
                      namespace:
                        type: string
                        description: Defaults to the namespace of the object that
                          refers to the Secret.
                      key:
                        type: string
                      optional:
                        type: boolean
                  dnsDomain:
                    type: string
                  dnsServers:
                    type: array
                    items:
                      type: string
                  sshKeys:
                    type: array
                    items:
                      type: string
                  upgradePackages:
                    type: boolean
                  ipConfig:
                    type: object
                    properties:
                      ip:
                        type: string
                      cidr:
                        type: string
                      gateway:
                        type: string
                      ipv6:
                        type: string
                      gatewayIPv6:
                        type: string
                  custom:
                    type: object
                    properties:
                      userData:
                        type: string
                      metaData:
                        type: string
                      networkData:
                        type: string
                      vendorData:
                        type: string
              additionalConfig:
                description: Raw keys of the guest's config.
                type: object
                additionalProperties:
                  type: string
          status:
            type: object
            properties:
              conditions:
                type: array
                items:
                  required:
                  - type
                  - status
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastUpdateTime:
                      type: string
                    lastTransitionTime:
                      type: string
              message:
                type: string
              observedGeneration:
                type: integer
              workflowId:
                type: string
              status:
                type: string
              id:
                type: integer
              node:
                type: string
              lastObserved:
                type: string
        required:
        - spec
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: vmwaresources.migration.harvesterhci.io
spec:
  group: migration.harvesterhci.io
  names:
    kind: VmwareSource
    plural: vmwaresources
    singular: vmwaresource
  scope: Namespaced
  versions:
  - name: v1beta1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Status
      type: string
      jsonPath: .status.status
      priority: 0
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            required:
            - credentials
            - endpoint
            - dc
            type: object
            properties:
              credentials:
                required:
                - name
                type: object
                properties:
                  name:
                    minLength: 1
                    type: string
                  namespace:
                    type: string
                    description: Defaults to the namespace of the object that refers
                      to the Secret.
                description: A Secret with the keys username and password, and optionally
                  caCert.
              insecureSkipTLSVerify:
                description: Accept any certificate. Prefer a CA certificate in the
                  credentials Secret.
                type: boolean
              maxConcurrentExports:
                description: How many VMs may be exported from this source at once,
                  by all workers together.
                type: integer
                minimum: 0
                exclusiveMinimum: true
              bandwidthLimit:
                description: The bytes a second that all imports together may read
                  from this source, such as 200M.
                x-kubernetes-int-or-string: true
              endpoint:
                description: The SDK address of vCenter or ESXi, such as https://vcenter.example.com/sdk.
                type: string
              dc:
                description: The datacenter's inventory path; ha-datacenter on a bare
                  ESXi host.
                type: string
              maxConcurrentExportsPerHost:
                description: How many VMs may be exported from one ESXi host at once.
                type: integer
                minimum: 0
                exclusiveMinimum: true
              maxStreamsPerHost:
                description: How many disks may be exported from one ESXi host at
                  once, of all its VMs together.
                type: integer
                minimum: 0
                exclusiveMinimum: true
              maxLeasesPerVM:
                description: How many disks of one VM may be exported at once, each
                  under a lease of its own.
                type: integer
                minimum: 0
                exclusiveMinimum: true
          status:
            type: object
            properties:
              conditions:
                type: array
                items:
                  required:
                  - type
                  - status
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastUpdateTime:
                      type: string
                    lastTransitionTime:
                      type: string
              message:
                type: string
              observedGeneration:
                type: integer
              workflowId:
                type: string
              status:
                enum:
                - clusterReady
                - clusterNotReady
                type: string
        required:
        - spec
