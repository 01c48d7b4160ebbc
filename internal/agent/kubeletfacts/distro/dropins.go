package distro

import (
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// CheckStart finds whether a kubelet that does not run would refuse its --config-dir. One that
// runs has taken the flag, and Pending covers its restart.
func (k Kubelet) CheckStart(v kubeletcfg.Version) finding.List {
	if k.Running != nil {
		return nil
	}
	return k.checkNextStart(v)
}

// checkNextStart passes a daemon's kubelet, because the unit does not tell what environment that gets.
func (k Kubelet) checkNextStart(v kubeletcfg.Version) finding.List {
	s := k.service
	if s.unknown != nil || s.distribution.daemon != nil {
		return nil
	}
	_, hasVariable := s.next.env[kubeletcfg.AlphaDropInsVariable]
	return kubeletcfg.CheckDropInFlag(v, s.next.args, hasVariable)
}
