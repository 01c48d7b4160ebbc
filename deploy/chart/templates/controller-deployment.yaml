{{- if include "kubelet-cpu-agent.hasController" . }}
# deploy/controller gives the reasons for these settings.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: nova-workload-controller
  {{- include "kubelet-cpu-agent.labels" "nova-workload-controller" | nindent 2 }}
value: 1000000000
preemptionPolicy: Never
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nova-workload-controller
  namespace: {{ quote .Release.Namespace }}
  {{- include "kubelet-cpu-agent.labels" "nova-workload-controller" | nindent 2 }}
spec:
  replicas: {{ int .Values.controller.replicas }}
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
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            preference:
              matchExpressions:
              - {key: pool.kubelet-cpu-agent.io/vm, operator: DoesNotExist}
              - {key: pool.kubelet-cpu-agent.io/vm-shared, operator: DoesNotExist}
              - {key: openstack-compute-node, operator: NotIn, values: [enabled]}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- with .Values.controller.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with .Values.controller.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      topologySpreadConstraints:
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
        image: {{ .Values.controller.image | default .Values.agent.image | quote }}
        imagePullPolicy: {{ .Values.imagePullPolicy }}
        command: [nova-workload-controller]
        args:
        - run
        - --namespace=$(POD_NAMESPACE)
        {{- with (.Values.nova).namespace }}
        - --nova-namespace={{ . }}
        {{- end }}
        {{- with (.Values.nova).cloudSecret }}
        - --cloud-secret={{ . }}
        {{- end }}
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
        resources: {{ toJson .Values.controller.resources }}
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
  namespace: {{ quote .Release.Namespace }}
  {{- include "kubelet-cpu-agent.labels" "nova-workload-controller" | nindent 2 }}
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
  namespace: {{ quote .Release.Namespace }}
  {{- include "kubelet-cpu-agent.labels" "nova-workload-controller" | nindent 2 }}
spec:
  selector:
    app.kubernetes.io/name: nova-workload-controller
  ports:
  - {name: webhook, port: 443, targetPort: webhook}
  - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: nova-workload-controller
  namespace: {{ quote .Release.Namespace }}
  {{- include "kubelet-cpu-agent.labels" "nova-workload-controller" | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: nova-workload-controller
  policyTypes: [Ingress]
  ingress:
  - ports:
    - {port: webhook}
  - ports:
    - {port: metrics}
    from: {{ dig "metricsFrom" (list (dict "namespaceSelector" dict)) .Values.controller | toJson }}
{{- end }}
