package kubeletfacts

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// Layers returns the parts of the settings' template that make up a role's config.
func Layers(c *config.Config, role string) []kubeletcfg.File {
	var layers []kubeletcfg.File
	for _, part := range []string{"common", role} {
		if layer, ok := c.Templates[part]; ok {
			layers = append(layers, layer)
		}
	}
	return layers
}

// Address returns the address from the settings, if they give one.
func (k *Kubelet) Address() (netip.Addr, finding.List) {
	name := k.in.Settings.AddressInterface
	if name == "" {
		return k.in.Settings.Address, nil
	}
	usable := slices.DeleteFunc(slices.Clone(k.Addresses[name]), netip.Addr.IsLinkLocalUnicast)
	if len(usable) == 0 {
		return netip.Addr{}, finding.List{code.InterfaceMissing.Error(
			fmt.Sprintf("the interface %q is missing or has no address; this machine has %s", name, code.Enumerate(slices.Sorted(maps.Keys(k.Addresses)))),
			"Correct addressInterface, or bring the interface up.")}
	}
	// The kernel lists the primary address first, before any that float.
	return usable[max(0, slices.IndexFunc(usable, netip.Addr.Is4))], nil
}

// RenderTemplate returns the settings' template with the node's address and these keys, or nil.
func (k *Kubelet) RenderTemplate(keys []kubeletcfg.Assignment, asJSON bool) ([]byte, finding.List) {
	c := k.in.Settings
	address, found := k.Address()
	if address.IsValid() {
		keys = append(slices.Clip(keys), kubeletcfg.Assignment{Key: "address", Value: address.String()})
	}
	data, faults := k.Parser.Render(kubeletcfg.Template{Layers: Layers(c, c.Role), Set: keys, Version: k.Version, JSON: asJSON})
	return data, append(found, faults...)
}

// readTemplate is for settings that give a role.
func (k *Kubelet) readTemplate() {
	// Without addresses, the plan refuses any but 0.0.0.0.
	k.Addresses, _ = k.in.Host.Addresses()
	data, _ := k.RenderTemplate(nil, false)
	k.Template, k.templateData = k.Parser.LoadAlone(data), data
}

// Beneath returns the config that the agent's keys are laid over. With fromTemplate that is the settings', in the place of the main file.
func (k *Kubelet) Beneath(fromTemplate bool) (*kubeletcfg.Config, finding.List) {
	if !fromTemplate {
		return k.Config, k.ConfigFaults
	}
	return k.After([]state.File{{Path: k.MainFile, After: k.templateData}})
}
