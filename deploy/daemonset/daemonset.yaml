apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kubelet-cpu-agent
  namespace: kubelet-cpu-agent
  labels:
    app.kubernetes.io/name: kubelet-cpu-agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: kubelet-cpu-agent
  updateStrategy:
    # Replacing the pod restarts no kubelet; the Leases pace those.
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kubelet-cpu-agent
    spec:
      serviceAccountName: kubelet-cpu-agent
      priorityClassName: kubelet-cpu-agent
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - operator: Exists
      # For kubelet's health port, which is on loopback.
      hostNetwork: true
      # To find kubelet's process, and to audit where tasks run.
      hostPID: true
      containers:
      - name: agent
        image: kubelet-cpu-agent
        imagePullPolicy: IfNotPresent
        args: [run]
        # Not flags, so that "kubectl exec POD -- kubelet-cpu-agent plan" has them too.
        env:
        - {name: KUBELET_CPU_AGENT_HOST_ROOT, value: /host}
        - {name: KUBELET_CPU_AGENT_CONFIG, value: /etc/kubelet-cpu-agent/config.yaml}
        # The probes have a port of their own, so that the config may move or close that of the metrics.
        - {name: KUBELET_CPU_AGENT_PROBE_ADDRESS, value: "127.0.0.1:9859"}
        - name: KUBELET_CPU_AGENT_NODE_NAME
          valueFrom:
            fieldRef: {fieldPath: spec.nodeName}
        - name: KUBELET_CPU_AGENT_LEASE_NAMESPACE
          valueFrom:
            fieldRef: {fieldPath: metadata.namespace}
        ports:
        - {name: metrics, containerPort: 9858}
        livenessProbe:
          httpGet: {path: /healthz, host: 127.0.0.1, port: 9859}
          periodSeconds: 30
          timeoutSeconds: 10
        readinessProbe:
          httpGet: {path: /readyz, host: 127.0.0.1, port: 9859}
          timeoutSeconds: 5
        # No CPU request: on a full node, or one without a default pool, it would keep the agent out.
        resources:
          requests: {memory: 32Mi}
          limits: {memory: 256Mi}
        securityContext:
          privileged: true
          runAsUser: 0
          readOnlyRootFilesystem: true
        volumeMounts:
        # Without propagation, this would hold on to other pods' volumes.
        - {name: host, mountPath: /host, mountPropagation: HostToContainer}
        # A directory, because a subPath never sees an edit.
        - {name: config, mountPath: /etc/kubelet-cpu-agent, readOnly: true}
      volumes:
      - name: host
        hostPath: {path: /, type: Directory}
      - name: config
        configMap: {name: kubelet-cpu-agent}
