package kubelet

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/kubelet/change"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Render returns the whole config for a layout that has a role, and the findings
// that bear on its content. Whether the node could take it now is for a plan to say.
func (o *Observed) Render(l *layout.Layout) ([]byte, finding.List) {
	whole, found := o.render(l, o.fileFor(l))
	return whole, o.Settings.Override.Apply(found...)
}

// render returns nil if the template gives no config.
func (o *Observed) render(l *layout.Layout, name string) ([]byte, finding.List) {
	data, found := o.Kubelet.RenderTemplate(o.assignments(l), change.IsJSON(name))
	if code.Stops(found...) {
		return nil, found
	}
	found = append(found, o.checkAddress(o.Kubelet.Parser.LoadAlone(data).Get("address").Value)...)
	if !change.IsJSON(name) {
		data = fmt.Appendf(nil, change.WholeFileHeader+"%s, which overwrites edits.\n%s", l.Role, data)
	}
	return data, found
}

// wholeFileFor is render, for a file that is to replace kubelet's own.
func (o *Observed) wholeFileFor(l *layout.Layout, name string) ([]byte, finding.List) {
	whole, found := o.render(l, name)
	found = append(found, checkHasTemplate(o.Settings, l.Role)...)
	if o.Kubelet.MainFile == "" {
		found = append(found, code.NoConfigFile.Error("the setting role writes kubelet's main file, and this kubelet reads only "+o.Kubelet.DropInDir, "Remove the setting role."))
	}
	return whole, found
}

func checkHasTemplate(c *config.Config, role string) finding.List {
	if len(kubeletfacts.Layers(c, role)) > 0 {
		return nil
	}
	return finding.List{code.TemplateMissing.Error(
		"the setting role replaces the whole kubelet config, and the agent's config has no kubelet section to fill it with",
		"Add kubelet.common as in examples/whole-file.yaml, or remove the setting role to write only the CPU keys.")}
}

func (o *Observed) checkAddress(text string) finding.List {
	address, err := netip.ParseAddr(cmp.Or(text, "0.0.0.0"))
	if err == nil && address.IsUnspecified() {
		return nil
	}
	for _, addresses := range o.Kubelet.Addresses {
		if slices.Contains(addresses, address) {
			return nil
		}
	}
	return finding.List{code.AddressMissing.Error(
		fmt.Sprintf("no interface of this machine has the address %q, so kubelet could not listen on it", text),
		"Set address for this node, or use addressInterface.")}
}
