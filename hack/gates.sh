#!/usr/bin/env bash
# Regenerates pkg/kubeletcfg/gates.txt by probing real kubelets. Run it after
# adding a version here. conda-forge has no 1.19 and no 1.26 to 1.28. Then take
# that version's rows out of pkg/kubeletcfg/gates_published.txt.
set -euo pipefail
cd "$(dirname "$0")/.."

kubelets=(kubelet-{1.17.5,1.18.8,1.20.3,1.21.2,1.22.4,1.23.6,1.24.3,1.25.3,1.29.4,1.30.3,1.31.4,1.32.3,1.33.4,1.34.3})
# Gates that real configurations still set, but that are too old for any of
# these kubelets to list.
old=AllowExtTrafficLocalEndpoints,ExperimentalCriticalPodAnnotation

hack/tools.sh "${kubelets[@]}"
bin=${KUBELET_CPU_AGENT_TOOLS:-$HOME/.cache/kubelet-cpu-agent}/bin
table=$(go run ./hack/gates -old "$old" "${kubelets[@]/#/$bin/}")
echo "$table" >pkg/kubeletcfg/gates.txt
