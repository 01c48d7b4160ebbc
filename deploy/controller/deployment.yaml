apiVersion: apps/v1
kind: Deployment
metadata:
  name: nova-workload-controller
  namespace: kubelet-cpu-agent
spec:
  # Every replica serves the webhook. A write that finds none goes unchanged.
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: nova-workload-controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nova-workload-controller
    spec:
      serviceAccountName: nova-workload-controller
      priorityClassName: nova-workload-controller
      # A guest that breaks out of its host must not find a token that can read the cloud's password.
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            preference:
              matchExpressions:
              - {key: pool.kubelet-cpu-agent.io/vm, operator: DoesNotExist}
              - {key: pool.kubelet-cpu-agent.io/vm-shared, operator: DoesNotExist}
              - {key: openstack-compute-node, operator: NotIn, values: [enabled]}
      tolerations:
      - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
      topologySpreadConstraints:
      # With a skew of 1, spreading would weigh as much as keeping off the compute nodes.
      - maxSkew: 10
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: nova-workload-controller
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: controller
        image: nova-workload-controller
        imagePullPolicy: IfNotPresent
        command: [nova-workload-controller]
        args: [run, --namespace=$(POD_NAMESPACE)]
        env:
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef: {fieldPath: metadata.namespace}
        ports:
        - {name: webhook, containerPort: 9443}
        - {name: metrics, containerPort: 8080}
        - {name: health, containerPort: 8081}
        livenessProbe:
          httpGet: {path: /healthz, port: health}
        readinessProbe:
          httpGet: {path: /readyz, port: health}
          periodSeconds: 5
        resources:
          # It covers the peak with 5,000 Nodes and 10,000 pods; see docs/performance.md.
          requests: {cpu: 20m, memory: 128Mi}
          limits: {memory: 1Gi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nova-workload-controller
  namespace: kubelet-cpu-agent
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: nova-workload-controller
---
apiVersion: v1
kind: Service
metadata:
  name: nova-workload-controller
  namespace: kubelet-cpu-agent
  labels:
    app.kubernetes.io/name: nova-workload-controller
spec:
  selector:
    app.kubernetes.io/name: nova-workload-controller
  ports:
  - {name: webhook, port: 443, targetPort: webhook}
  - {name: metrics, port: 8080, targetPort: metrics}
