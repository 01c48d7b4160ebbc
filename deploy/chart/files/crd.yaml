---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: novaworkloadpolicies.kubelet-cpu-agent.io
spec:
  group: kubelet-cpu-agent.io
  names:
    kind: NovaWorkloadPolicy
    listKind: NovaWorkloadPolicyList
    plural: novaworkloadpolicies
    shortNames:
    - nwp
    singular: novaworkloadpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.inEffect
      name: In-Effect
      type: integer
    - jsonPath: .status.pending
      name: Pending
      type: integer
    - jsonPath: .status.skipped
      name: Skipped
      type: integer
    - jsonPath: .status.needRestart
      name: Need-Restart
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          NovaWorkloadPolicy says which classes, tolerations and Nodes the Nova
          workloads of its namespace get. If a namespace has several, the oldest acts.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: |-
              Spec is what a policy asks for. A workload's own key beats a pool rule,
              which beats the key "default".
            properties:
              cloud:
                description: |-
                  Cloud lets the controller disable a Node's compute service while its CPU
                  sets change, and check the result in Placement.
                properties:
                  cloudName:
                    description: CloudName picks an entry of clouds.yaml, if that
                      has several.
                    maxLength: 253
                    type: string
                  secretName:
                    description: |-
                      SecretName names a Secret in the policy's namespace. Its key clouds.yaml
                      has the credential, and its optional key ca.crt the CAs to trust.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - secretName
                type: object
              novaCPUSets:
                description: |-
                  NovaCPUSets gives each nova-compute pod the cpu_dedicated_set and
                  cpu_shared_set of its Node, and keeps it from starting without them.
                type: boolean
              novaMemory:
                description: |-
                  NovaMemory also gives each nova-compute pod the memory settings of its Node,
                  such as reserved_host_memory_mb. It needs novaCPUSets, and follows that unless it is false.
                type: boolean
              novaRestart:
                description: |-
                  NovaRestart says who restarts nova-compute when its CPU sets change. With
                  Never, the default, you do. With Auto the controller deletes the pod when
                  its Node asks; that needs cloud and novaCPUSets.
                enum:
                - Never
                - Auto
                - never
                - auto
                type: string
              operatorOverrides:
                description: OperatorOverrides is the field of that name in the OpenStack
                  resource.
                items:
                  description: OperatorOverride changes the Deployment NAME-operator-controller-manager.
                  properties:
                    controllerManager:
                      description: ControllerManager changes an operator's pod and
                        its manager container.
                      properties:
                        resources:
                          description: Resources are merged into the container's,
                            field by field.
                          properties:
                            limits:
                              additionalProperties:
                                anyOf:
                                - type: integer
                                - type: string
                                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                x-kubernetes-int-or-string: true
                              description: ResourceList is a set of (resource name,
                                quantity) pairs.
                              type: object
                            requests:
                              additionalProperties:
                                anyOf:
                                - type: integer
                                - type: string
                                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                x-kubernetes-int-or-string: true
                              description: ResourceList is a set of (resource name,
                                quantity) pairs.
                              type: object
                          type: object
                        tolerations:
                          description: Tolerations is a second spelling of the override's
                            own tolerations.
                          items:
                            description: |-
                              The pod this Toleration is attached to tolerates any taint that matches
                              the triple <key,value,effect> using the matching operator <operator>.
                            properties:
                              effect:
                                description: |-
                                  Effect indicates the taint effect to match. Empty means match all taint effects.
                                  When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                                type: string
                              key:
                                description: |-
                                  Key is the taint key that the toleration applies to. Empty means match all taint keys.
                                  If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                                type: string
                              operator:
                                description: |-
                                  Operator represents a key's relationship to the value.
                                  Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                                  Exists is equivalent to wildcard for value, so that a pod can
                                  tolerate all taints of a particular category.
                                  Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                                type: string
                              tolerationSeconds:
                                description: |-
                                  TolerationSeconds represents the period of time the toleration (which must be
                                  of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                                  it is not set, which means tolerate the taint forever (do not evict). Zero and
                                  negative values will be treated as 0 (evict immediately) by the system.
                                format: int64
                                type: integer
                              value:
                                description: |-
                                  Value is the taint value the toleration matches to.
                                  If the operator is Exists, the value should be empty, otherwise just a regular string.
                                type: string
                            type: object
                          type: array
                      type: object
                    name:
                      description: Name is the operator's short name, such as keystone.
                      maxLength: 63
                      minLength: 1
                      type: string
                    tolerations:
                      description: Tolerations are merged over the two 120 s defaults.
                      items:
                        description: |-
                          The pod this Toleration is attached to tolerates any taint that matches
                          the triple <key,value,effect> using the matching operator <operator>.
                        properties:
                          effect:
                            description: |-
                              Effect indicates the taint effect to match. Empty means match all taint effects.
                              When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                            type: string
                          key:
                            description: |-
                              Key is the taint key that the toleration applies to. Empty means match all taint keys.
                              If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                            type: string
                          operator:
                            description: |-
                              Operator represents a key's relationship to the value.
                              Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                              Exists is equivalent to wildcard for value, so that a pod can
                              tolerate all taints of a particular category.
                              Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                            type: string
                          tolerationSeconds:
                            description: |-
                              TolerationSeconds represents the period of time the toleration (which must be
                              of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                              it is not set, which means tolerate the taint forever (do not evict). Zero and
                              negative values will be treated as 0 (evict immediately) by the system.
                            format: int64
                            type: integer
                          value:
                            description: |-
                              Value is the taint value the toleration matches to.
                              If the operator is Exists, the value should be empty, otherwise just a regular string.
                            type: string
                        type: object
                      type: array
                  required:
                  - name
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              pools:
                description: |-
                  Pools are rules that follow the Nodes' CPU pools. Where two rules give
                  a workload a class, the earlier one wins.
                items:
                  description: PoolRule is active while some Node has a CPU pool of
                    its role.
                  properties:
                    priorityClassName:
                      description: PriorityClassName is for workloads whose own key
                        names no class.
                      type: string
                    requireNode:
                      description: |-
                        RequireNode adds node affinity to the pool's label, once that excludes
                        no Node that runs the workload.
                      type: boolean
                    role:
                      description: Role is the role of the pool.
                      enum:
                      - default
                      - platform
                      - exclusive
                      - shared
                      - dpdk
                      - pmd
                      - vm
                      - vm-shared
                      - other
                      type: string
                    runtimeClassName:
                      description: |-
                        RuntimeClassName is for workloads whose own key names no class. It skips
                        pods that are privileged or use a host namespace.
                      type: string
                    selector:
                      description: Selector picks further workloads, such as libvirt,
                        by their pods' labels.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                type: string
                              operator:
                                description: |-
                                  operator represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: |-
                                  values is an array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. This array is replaced during a strategic
                                  merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                    tolerateTaints:
                      description: |-
                        TolerateTaints lists taint keys. The workloads tolerate the taints with
                        these keys that the pool's Nodes carry. A key that none of them carries
                        yet is tolerated with any value and effect.
                      items:
                        type: string
                      type: array
                    workloads:
                      description: Workloads are the keys of the workloads that the
                        rule is for.
                      items:
                        enum:
                        - nova_compute
                        - nova_api_metadata
                        - nova_api_osapi
                        - nova_conductor
                        - nova_scheduler
                        - nova_novncproxy
                        - nova_spiceproxy
                        - nova_serialproxy
                        - nova_compute_ironic
                        - nova_archive_deleted_rows
                        - nova_cell_setup
                        - nova_service_cleaner
                        - nova_tests
                        - db_sync
                        - db_init
                        type: string
                      type: array
                  required:
                  - role
                  type: object
                  x-kubernetes-validations:
                  - message: a rule needs workloads or a selector
                    rule: has(self.workloads) || has(self.selector)
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
              priorityClassName:
                additionalProperties:
                  type: string
                description: PriorityClassName holds priority classes by workload
                  key or "default".
                maxProperties: 16
                type: object
                x-kubernetes-validations:
                - message: each key must be default or a workload key, such as nova_compute
                  rule: self.all(k, k in ['default','nova_compute','nova_api_metadata','nova_api_osapi','nova_conductor','nova_scheduler','nova_novncproxy','nova_spiceproxy','nova_serialproxy','nova_compute_ironic','nova_archive_deleted_rows','nova_cell_setup','nova_service_cleaner','nova_tests','db_sync','db_init'])
              rollout:
                description: |-
                  Rollout says when an existing workload takes a change. With
                  OnTemplateChange, the default, that is the next write that replaces its
                  pods anyway. With Immediate it is at once, as it always is for a CronJob.
                enum:
                - OnTemplateChange
                - Immediate
                type: string
              runtimeClassName:
                additionalProperties:
                  type: string
                description: |-
                  RuntimeClassName holds runtime classes by workload key or "default".
                  The default skips pods that are privileged or use a host namespace.
                maxProperties: 16
                type: object
                x-kubernetes-validations:
                - message: each key must be default or a workload key, such as nova_compute
                  rule: self.all(k, k in ['default','nova_compute','nova_api_metadata','nova_api_osapi','nova_conductor','nova_scheduler','nova_novncproxy','nova_spiceproxy','nova_serialproxy','nova_compute_ironic','nova_archive_deleted_rows','nova_cell_setup','nova_service_cleaner','nova_tests','db_sync','db_init'])
              tolerations:
                additionalProperties:
                  items:
                    description: |-
                      The pod this Toleration is attached to tolerates any taint that matches
                      the triple <key,value,effect> using the matching operator <operator>.
                    properties:
                      effect:
                        description: |-
                          Effect indicates the taint effect to match. Empty means match all taint effects.
                          When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                        type: string
                      key:
                        description: |-
                          Key is the taint key that the toleration applies to. Empty means match all taint keys.
                          If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                        type: string
                      operator:
                        description: |-
                          Operator represents a key's relationship to the value.
                          Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                          Exists is equivalent to wildcard for value, so that a pod can
                          tolerate all taints of a particular category.
                          Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                        type: string
                      tolerationSeconds:
                        description: |-
                          TolerationSeconds represents the period of time the toleration (which must be
                          of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                          it is not set, which means tolerate the taint forever (do not evict). Zero and
                          negative values will be treated as 0 (evict immediately) by the system.
                        format: int64
                        type: integer
                      value:
                        description: |-
                          Value is the taint value the toleration matches to.
                          If the operator is Exists, the value should be empty, otherwise just a regular string.
                        type: string
                    type: object
                  type: array
                description: |-
                  Tolerations holds tolerations by workload key or "default". They are
                  merged over 120 s tolerations of not-ready and unreachable Nodes.
                maxProperties: 16
                type: object
                x-kubernetes-validations:
                - message: each key must be default or a workload key, such as nova_compute
                  rule: self.all(k, k in ['default','nova_compute','nova_api_metadata','nova_api_osapi','nova_conductor','nova_scheduler','nova_novncproxy','nova_spiceproxy','nova_serialproxy','nova_compute_ironic','nova_archive_deleted_rows','nova_cell_setup','nova_service_cleaner','nova_tests','db_sync','db_init'])
            type: object
            x-kubernetes-validations:
            - message: 'novaRestart: Auto needs cloud and novaCPUSets: true; set both,
                or use Never'
              rule: '!has(self.novaRestart) || !(self.novaRestart in [''Auto'', ''auto''])
                || (has(self.cloud) && has(self.novaCPUSets) && self.novaCPUSets)'
            - message: 'novaMemory needs novaCPUSets: true; set both, or neither'
              rule: '!has(self.novaMemory) || !self.novaMemory || (has(self.novaCPUSets)
                && self.novaCPUSets)'
          status:
            description: |-
              Status says how far the namespace is with the policy. Its lists are cut
              short in a large cluster, and its counts are not.
            properties:
              computePods:
                description: |-
                  ComputePods lists the nova-compute pods that lack their Node's CPU sets or
                  memory settings.
                items:
                  description: |-
                    ComputePodStatus is a nova-compute pod that lacks its Node's CPU sets or
                    memory settings.
                  properties:
                    message:
                      type: string
                    name:
                      type: string
                    node:
                      type: string
                    state:
                      description: ComputeState says why a nova-compute pod lacks
                        its Node's settings.
                      type: string
                  required:
                  - message
                  - name
                  - node
                  - state
                  type: object
                type: array
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              handovers:
                description: Handovers lists the Nodes whose Nova CPU sets are changing.
                items:
                  description: HandoverStatus says how far a Node is with a change
                    of its Nova CPU sets.
                  properties:
                    message:
                      description: Message says what the step waits for.
                      type: string
                    node:
                      type: string
                    service:
                      description: |-
                        Service is what the controller has seen of the compute service: Waiting,
                        Quiet, Confirmed or Released.
                      type: string
                    since:
                      description: Since is when the handover began, by the Node's
                        clock.
                      format: date-time
                      type: string
                    step:
                      description: Step is the step that the Node's agent has reached.
                      type: string
                  required:
                  - message
                  - node
                  - step
                  type: object
                type: array
              inEffect:
                description: InEffect counts the workloads that have all that the
                  policy gives them.
                type: integer
              inheritedGeneration:
                description: |-
                  InheritedGeneration is the generation of the policy that an older
                  controller last acted on, or 0. While the policy is at that generation,
                  what only newer controllers add restarts no pods.
                format: int64
                type: integer
              invalidNodes:
                description: InvalidNodes lists the Nodes with an annotation that
                  was ignored.
                items:
                  description: NodeStatus says what is wrong with a Node's annotations.
                  properties:
                    message:
                      type: string
                    name:
                      type: string
                  required:
                  - message
                  - name
                  type: object
                type: array
              needRestart:
                description: |-
                  NeedRestart counts the nova-compute pods that run with other CPU sets
                  or memory settings than their Node's.
                type: integer
              pending:
                description: Pending counts the workloads with an outstanding change.
                type: integer
              skipped:
                description: Skipped counts the workloads that the policy leaves alone.
                type: integer
              wired:
                description: Wired counts the DaemonSets whose new pods start only
                  while the controller runs.
                type: integer
              workloads:
                description: Workloads lists the workloads, pending ones first.
                items:
                  description: WorkloadStatus is the state of one workload, and why.
                  properties:
                    kind:
                      type: string
                    message:
                      type: string
                    name:
                      type: string
                    state:
                      description: State says how far a workload is with the policy.
                      type: string
                  required:
                  - kind
                  - name
                  - state
                  type: object
                type: array
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
