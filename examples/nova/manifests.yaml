# Stand-ins for three workloads of the Nova chart, with its labels.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nova-compute-default
spec:
  selector:
    matchLabels: {application: nova, component: compute}
  template:
    metadata:
      labels: {application: nova, component: compute}
    spec:
      hostNetwork: true
      hostPID: true
      nodeSelector:
        openstack-compute-node: enabled
      containers:
      - name: nova-compute
        image: nova
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nova-api-osapi
spec:
  selector:
    matchLabels: {application: nova, component: os-api}
  template:
    metadata:
      labels: {application: nova, component: os-api}
    spec:
      containers:
      - name: nova-osapi
        image: nova
---
apiVersion: batch/v1
kind: Job
metadata:
  name: nova-db-sync
  labels:
    app.kubernetes.io/managed-by: Helm
spec:
  template:
    metadata:
      labels: {application: nova, component: db-sync}
    spec:
      restartPolicy: OnFailure
      containers:
      - name: nova-db-sync
        image: nova
