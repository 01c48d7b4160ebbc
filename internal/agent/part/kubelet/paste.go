package kubelet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// Keys returns the YAML that a person pastes where the agent cannot write.
func (o *Observed) Keys(l *layout.Layout) ([]byte, finding.List) {
	keys := o.assignments(l)
	data, err := kubeletcfg.Edit([]byte(kubeletcfg.Header), slices.Concat(keys, o.siblings(keys))...)
	if err != nil {
		return nil, o.cannotEdit(err)
	}
	d := o.Kubelet.Distribution
	text := fmt.Appendf(nil, "# Paste these keys into %s.\n", cmp.Or(d.PasteInto, "kubelet's config"))
	for depth, key := range d.PasteUnder {
		text = fmt.Appendf(text, "%s%s:\n", strings.Repeat("  ", depth), key)
	}
	for line := range strings.Lines(strings.TrimPrefix(string(data), kubeletcfg.Header)) {
		text = append(text, strings.Repeat("  ", len(d.PasteUnder))+line...)
	}
	return text, o.checkPaste(l, keys, data)
}

// siblings returns the other reservations in the maps that the keys touch, since a pasted map may replace kubelet's.
func (o *Observed) siblings(keys []kubeletcfg.Assignment) []kubeletcfg.Assignment {
	var siblings []kubeletcfg.Assignment
	for _, a := range keys {
		field, isReservation := strings.CutSuffix(string(a.Key), ".cpu")
		for _, resource := range []string{"memory", "ephemeral-storage", "pid"} {
			key := kubeletcfg.Key(field + "." + resource)
			if value := o.Kubelet.Config.Get(key).Value; isReservation && value != "" && !slices.ContainsFunc(keys, func(set kubeletcfg.Assignment) bool { return set.Key == key }) {
				siblings = append(siblings, kubeletcfg.Assignment{Key: key, Value: value})
			}
		}
	}
	return siblings
}

// checkPaste warns of what would keep the pasted keys from giving pods the default pool.
func (o *Observed) checkPaste(l *layout.Layout, keys []kubeletcfg.Assignment, data []byte) finding.List {
	sources := o.Kubelet.Sources(nil)
	// No name sorts after this one.
	sources.DropIns = append(sources.DropIns, kubeletcfg.File{Path: o.Kubelet.DropInDir + "/\xff", Data: data})
	next, _ := o.Kubelet.Parser.Load(sources)
	found := o.checkLastWord(next, "", keys)
	if sources.Main == nil && o.Kubelet.MainFile != "" && o.Kubelet.Unit == "" && !l.Record.SetsKubeReserved && next.CPU().Reserved.IsEmpty() {
		found = append(found, code.ConfigMissing.Warning("kubelet's config "+o.Kubelet.MainFile+" is not on the host, so the keys take kube-reserved to be "+l.Record.KubeReserved.String(),
			"If kubelet has another value, give it in the setting kubeReserved."))
	}
	return code.AsWarnings(found...)
}
