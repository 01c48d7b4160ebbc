{{- if .Values.controller.enabled }}
# deploy/controller gives the reasons for these settings.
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
      priorityClassName: system-cluster-critical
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
      - maxSkew: 1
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
        image: {{ quote .Values.controller.image }}
        imagePullPolicy: {{ .Values.imagePullPolicy }}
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
{{- end }}
