package plan

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

const wholeFileHeader = "# Written by kubelet-cpu-agent for the role "

func (p *planner) layers() []kubeletcfg.File {
	var layers []kubeletcfg.File
	for _, part := range []string{"common", p.in.Config.Role} {
		if layer, ok := p.in.Config.Templates[part]; ok {
			layers = append(layers, layer)
		}
	}
	return layers
}

// render settles Rendered, and reports whether it could.
func (p *planner) render(target string, want []kubeletcfg.Assignment) bool {
	address, ok := p.address()
	if address.IsValid() {
		want = append(slices.Clone(want), kubeletcfg.Assignment{Key: "address", Value: address.String()})
	}
	data, found := kubeletcfg.Render(kubeletcfg.Template{Layers: p.layers(), Set: want, Version: p.in.Kubelet.Version, JSON: isJSON(target)})
	if !p.add(found...) || !ok {
		return false
	}
	if p.Rendered = data; !isJSON(target) {
		p.Rendered = fmt.Appendf(nil, wholeFileHeader+"%s, which overwrites edits.\n%s", p.in.Config.Role, data)
	}
	alone, _ := kubeletcfg.Load(kubeletcfg.Sources{Main: &kubeletcfg.File{Data: data}})
	p.Applied.Revision = digest(p.Applied.Revision + alone.Digest())
	p.checkAddress(alone.Get("address").Value)
	p.applyOverrides()
	p.RenderFindings = slices.Clone(p.Findings[len(p.in.Findings):])
	if len(p.layers()) == 0 {
		p.add(finding.Error("template-missing",
			"--role replaces the whole kubelet config, and the agent's config has no kubelet section to fill it with",
			"Add kubelet.common as in examples/whole-file.yaml, or leave --role out to write only the CPU keys."))
	}
	if k := p.in.Kubelet; k.MainFile == "" {
		p.add(finding.Error("no-config-file", "--role writes kubelet's main file, and this kubelet reads only "+k.DropInDir, "Leave --role out."))
	}
	return true
}

// address returns the address from the settings, if they give one.
func (p *planner) address() (netip.Addr, bool) {
	name := p.in.Config.AddressInterface
	if name == "" {
		return p.in.Config.Address, true
	}
	usable := slices.DeleteFunc(slices.Clone(p.in.Addresses[name]), netip.Addr.IsLinkLocalUnicast)
	if len(usable) == 0 {
		return netip.Addr{}, p.add(finding.Error("interface-missing",
			fmt.Sprintf("the interface %q is missing or has no address; this machine has %s", name, list(slices.Sorted(maps.Keys(p.in.Addresses)))),
			"Correct addressInterface, or bring the interface up."))
	}
	// The kernel lists the primary address first, before any that float.
	return usable[max(0, slices.IndexFunc(usable, netip.Addr.Is4))], true
}

func (p *planner) checkAddress(text string) {
	address, err := netip.ParseAddr(cmp.Or(text, "0.0.0.0"))
	if err == nil && address.IsUnspecified() {
		return
	}
	for _, addresses := range p.in.Addresses {
		if slices.Contains(addresses, address) {
			return
		}
	}
	p.add(finding.Error("address-missing",
		fmt.Sprintf("no interface of this machine has the address %q, so kubelet could not listen on it", text),
		"Set address for this node, or use addressInterface."))
}

// checkCgroups refuses to make kubelet lose track of its running containers.
func (p *planner) checkCgroups() {
	if !p.in.hasRunPods() && len(p.activePods()) == 0 {
		return
	}
	from := p.runtime(p.Current).Cgroups
	if p.RestartRequired {
		from = p.Running.Runtime.Cgroups
	}
	if from != p.Want.Cgroups {
		p.add(finding.Error("cgroup-change", fmt.Sprintf("kubelet would go from %s to %s while the node has pods", from, p.Want.Cgroups),
			"Keep the present values, or remove all pods first."))
	}
}
