package kubelet

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/kubelet/edit"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// wholeFile is kubelet's config as the settings' template gives it.
type wholeFile struct {
	// data is nil if it could not be rendered.
	data   []byte
	digest string
}

func layersOf(c *config.Config, role string) []kubeletcfg.File {
	var layers []kubeletcfg.File
	for _, part := range []string{"common", role} {
		if layer, ok := c.Templates[part]; ok {
			layers = append(layers, layer)
		}
	}
	return layers
}

// Render returns the whole config for a layout that has a role, and the findings
// that bear on its content. Whether the node could take it now is for a plan to say.
func (o *Observed) Render(l *layout.Layout) ([]byte, finding.List) {
	whole, found := o.render(l, o.fileFor(l))
	return whole.data, o.Settings.Override.Apply(found...)
}

func (o *Observed) render(l *layout.Layout, name string) (wholeFile, finding.List) {
	keys := o.assignments(l)
	address, found := o.address()
	if address.IsValid() {
		keys = append(keys, kubeletcfg.Assignment{Key: "address", Value: address.String()})
	}
	data, faults := o.parser.render(kubeletcfg.Template{Layers: layersOf(o.Settings, l.Role), Set: keys, Version: o.version, JSON: edit.IsJSON(name)})
	if found = append(found, faults...); code.Stops(found...) {
		return wholeFile{}, found
	}
	alone := o.parser.loadAlone(data)
	if !edit.IsJSON(name) {
		data = fmt.Appendf(nil, edit.WholeFileHeader+"%s, which overwrites edits.\n%s", l.Role, data)
	}
	return wholeFile{data, alone.Digest()}, append(found, o.checkAddress(alone.Get("address").Value)...)
}

// wholeFileFor is render, for a file that is to replace kubelet's own.
func (o *Observed) wholeFileFor(l *layout.Layout, name string) (wholeFile, finding.List) {
	whole, found := o.render(l, name)
	found = append(found, checkHasTemplate(o.Settings, l.Role)...)
	if o.mainFile == "" {
		found = append(found, code.NoConfigFile.Error("the setting role writes kubelet's main file, and this kubelet reads only "+o.dropInDir, "Remove the setting role."))
	}
	return whole, found
}

func checkHasTemplate(c *config.Config, role string) finding.List {
	if len(layersOf(c, role)) > 0 {
		return nil
	}
	return finding.List{code.TemplateMissing.Error(
		"the setting role replaces the whole kubelet config, and the agent's config has no kubelet section to fill it with",
		"Add kubelet.common as in examples/whole-file.yaml, or remove the setting role to write only the CPU keys.")}
}

// address returns the address from the settings, if they give one.
func (o *Observed) address() (netip.Addr, finding.List) {
	name := o.Settings.AddressInterface
	if name == "" {
		return o.Settings.Address, nil
	}
	usable := slices.DeleteFunc(slices.Clone(o.addresses[name]), netip.Addr.IsLinkLocalUnicast)
	if len(usable) == 0 {
		return netip.Addr{}, finding.List{code.InterfaceMissing.Error(
			fmt.Sprintf("the interface %q is missing or has no address; this machine has %s", name, code.Enumerate(slices.Sorted(maps.Keys(o.addresses)))),
			"Correct addressInterface, or bring the interface up.")}
	}
	// The kernel lists the primary address first, before any that float.
	return usable[max(0, slices.IndexFunc(usable, netip.Addr.Is4))], nil
}

func (o *Observed) checkAddress(text string) finding.List {
	address, err := netip.ParseAddr(cmp.Or(text, "0.0.0.0"))
	if err == nil && address.IsUnspecified() {
		return nil
	}
	for _, addresses := range o.addresses {
		if slices.Contains(addresses, address) {
			return nil
		}
	}
	return finding.List{code.AddressMissing.Error(
		fmt.Sprintf("no interface of this machine has the address %q, so kubelet could not listen on it", text),
		"Set address for this node, or use addressInterface.")}
}
