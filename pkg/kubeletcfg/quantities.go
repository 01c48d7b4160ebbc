package kubeletcfg

import (
	"fmt"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/quantity"
)

const absurdRemedy = "Write the amount like 500m or 2Gi."

// withoutAbsurdAmounts covers the quantities that kubelet's type holds as strings. It takes
// them out, because callers parse what Get returns even if Load has found errors.
func withoutAbsurdAmounts(root *tree) (*tree, finding.List) {
	var found finding.List
	for _, field := range []string{"systemReserved", "kubeReserved", "evictionHard"} {
		for _, name := range root.at(field).keys() {
			t := root.at(field, name)
			if err := quantity.Check(t.text()); err != nil {
				found = append(found, rejected(t, fmt.Sprintf("%s.%.40s: %s", field, name, err), absurdRemedy))
				root = root.with([]string{field, name}, nil)
			}
		}
	}
	return root, found
}

// checkReserveFlag reports the amounts that parseReserveFlag reads as zero.
func checkReserveFlag(args Args) finding.List {
	var found finding.List
	for _, amount := range reserveFlagAmounts(args.values("reserved-memory")) {
		if err := quantity.Check(amount); err != nil {
			found = append(found, finding.Error("config-rejected", "--reserved-memory: "+err.Error(), absurdRemedy))
		}
	}
	return found
}
