apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nova-compute
  annotations: {note: {{ .Values.note }}}
spec:
  selector:
    matchLabels: {application: nova, component: compute}
  template:
    metadata:
      labels: {application: nova, component: compute}
    spec:
      # Helm replaces this list whole, on every upgrade.
      tolerations:
      - {key: chart.example.com/own, operator: Exists}
      affinity: {}
      initContainers:
      - {name: init, image: "nova:{{ .Values.tag }}"}
      containers:
      - name: nova-compute
        image: "nova:{{ .Values.tag }}"
        env:
        - {name: RPC_PROBE_RETRIES, value: "2"}
        volumeMounts:
        - {name: nova-etc-snippets, mountPath: /etc/nova/nova.conf.d/, readOnly: true}
      volumes:
      - name: nova-etc-snippets
        projected:
          # Helm replaces this list whole, too.
          sources:
          - secret: {name: nova-ks-etc}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nova-api-osapi
  annotations: {note: {{ .Values.note }}}
spec:
  selector:
    matchLabels: {application: nova, component: os-api}
  template:
    metadata:
      labels: {application: nova, component: os-api}
    spec:
      # The policy overrides this.
      priorityClassName: ordinary
      containers:
      - {name: api, image: "nova:{{ .Values.tag }}"}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nova-cell-setup
spec:
  schedule: "@yearly"
  jobTemplate:
    spec:
      template:
        metadata:
          labels: {application: nova, component: cell-setup}
        spec:
          restartPolicy: Never
          containers:
          - {name: setup, image: "nova:{{ .Values.tag }}"}
---
# Not a hook, so upgrades write to it, and its template cannot change.
apiVersion: batch/v1
kind: Job
metadata:
  name: nova-db-init
  annotations: {note: {{ .Values.note }}}
spec:
  template:
    metadata:
      labels: {application: nova, component: db-init}
    spec:
      restartPolicy: Never
      containers:
      - {name: init, image: nova}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: nova-db-sync
  labels: {app.kubernetes.io/managed-by: Helm}
  annotations: {helm.sh/hook: post-install}
spec:
  template:
    metadata:
      labels: {application: nova, component: db-sync}
    spec:
      restartPolicy: Never
      containers:
      - {name: sync, image: nova}
