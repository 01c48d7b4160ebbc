package cli

import "slices"

// The settings' flags, by what they bear on.
var (
	poolFlags      = []string{"facts", "profile", "default-pool"}
	sumFlags       = []string{"allow-no-default-pool", "kube-reserved", "reserve"}
	fenceFlags     = []string{"fence"}
	wholeFileFlags = []string{"role", "address", "address-interface"}
	kubeletFlags   = []string{"kubelet-config", "kubelet-config-dir", "kubelet-version", "kubelet-unit"}
	clusterFlags   = []string{"kubeconfig", "node-name"}
	novaFlags      = []string{"nova", "nova-config", "nova-namespace", "nova-restart"}
	gateFlags      = []string{"restart", "max-restarts-per-hour"}
	typedFlags     = []string{"override"}
	turnFlags      = []string{"kubelet-health-url", "settle", "verify-timeout", "max-concurrent-restarts", "lease-namespace"}
	daemonFlags    = []string{"observe", "listen", "debounce", "resync", "audit-interval"}

	planFlags = slices.Concat(poolFlags, sumFlags, fenceFlags, kubeletFlags, clusterFlags, novaFlags, gateFlags)
)

// shownFlags are those in each command's help. Few sites have the agent write kubelet's whole
// config, so the flags for that show only where that config is printed or checked.
var shownFlags = map[string][]string{
	"plan":     slices.Concat(planFlags, typedFlags),
	"apply":    slices.Concat(planFlags, typedFlags, turnFlags),
	"run":      slices.Concat(planFlags, turnFlags, daemonFlags),
	"revert":   slices.Concat(kubeletFlags, clusterFlags, gateFlags, typedFlags, turnFlags),
	"render":   slices.Concat(poolFlags, sumFlags, wholeFileFlags, kubeletFlags),
	"validate": slices.Concat(poolFlags, sumFlags, fenceFlags, wholeFileFlags, []string{"kubelet-version"}),
	"audit":    slices.Concat(poolFlags, fenceFlags, clusterFlags, []string{"nova-namespace"}),
	"import":   slices.Concat(kubeletFlags, clusterFlags, []string{"nova-namespace"}),
	"top":      slices.Concat(poolFlags, clusterFlags, []string{"nova-namespace"}),
	"resume":   clusterFlags,
}
