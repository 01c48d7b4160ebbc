# The highest priority that preempts nobody.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: nova-workload-controller
value: 1000000000
preemptionPolicy: Never
