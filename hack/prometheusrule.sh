#!/bin/sh
# Prints the alerts as the Prometheus operator's resource. promtool takes only
# the plain form, so that is the original.
set -eu

cat <<HEAD
# Made from alerts.yaml by "make manifests". Do not edit.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: kubelet-cpu-agent
spec:
HEAD
sed 's/^./  &/' "$(dirname "$0")/../deploy/monitoring/alerts.yaml"
