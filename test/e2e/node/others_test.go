//go:build e2e

package node

import (
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab"
)

// testOthers has the agent work beside a person who edits kubelet's config, and who drains the node.
func testOthers(t *testing.T, n node) {
	n.start(t, nil)
	n.awaitApplied(t, "4")
	n.RunPod(t, "one", "1")
	n.RunPod(t, "two", "500m")

	step(t, "the agent does not restart kubelet over someone else's staged edit", func(t *testing.T) {
		starts := n.starts(t)
		n.Run(t, "printf 'tlsCertFile: /soon.pem\\ntlsPrivateKeyFile: /soon.key\\n' >>"+kubeletConfig)
		n.Put(t, config.DefaultFacts, []byte(twoForPods), 0o644)
		n.await(t, nodeapi.Blocked, "someone changed tlsCertFile, tlsPrivateKeyFile", "4")
		n.wantStarts(t, starts)
		n.Put(t, config.DefaultFacts, []byte(fourForPods), 0o644)
		n.Run(t, "sed -i /soon/d "+kubeletConfig)
		n.awaitApplied(t, "4")
	})
	step(t, "a drain during its cordon is not undone", func(t *testing.T) {
		n.Put(t, config.DefaultPath, []byte(settings+"settle: 30s\nkubeReserved: 1\n"), 0o644)
		lab.Eventually(t, func() string {
			if !n.object(t).Spec.Unschedulable {
				return "the Node is not cordoned"
			}
			return ""
		})
		n.Cluster.Kubectl(t, "", "drain", n.Name, "--force", "--timeout=4m")
		n.awaitAnnotation(t, nodeapi.CordonAnnotation, "")
		if !n.object(t).Spec.Unschedulable {
			t.Error("the cordon was lifted")
		}
		wantContains(t, n.Cluster.Kubectl(t, "", "get", "events", "--field-selector=source=kubelet-cpu-agent"), "CordonKept")
	})
	n.Cluster.Kubectl(t, "", "uncordon", n.Name)
}
