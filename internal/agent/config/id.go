package config

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/yamldoc"
)

// identify returns the ID of a config. Comments, layout and encoding do not count, since a
// file seldom reaches a node byte for byte. Nor does observe, which the chart adds.
// Agents of different versions compare IDs, so the text that is hashed must never change.
func identify(doc *yaml.Node) string {
	sum := sha256.New()
	for _, e := range yamldoc.Entries(doc) {
		if yamldoc.Fold(e.Key.Value) != "observe" {
			writeContent(sum, e.Key)
			writeContent(sum, e.Value)
		}
	}
	return hex.EncodeToString(sum.Sum(nil)[:6])
}

func writeContent(out io.Writer, n *yaml.Node) {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	fmt.Fprintf(out, "%q %d ", strings.TrimSpace(n.Value), len(n.Content))
	for _, child := range n.Content {
		writeContent(out, child)
	}
}
