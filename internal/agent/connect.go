package agent

import (
	"cmp"
	"strings"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts/distro"
)

// connection is kept between rounds, and with it the TLS session.
type connection struct {
	credentials kube.Credentials
	// written is when the kubeconfig was: kubeadm writes it anew when it renews or joins.
	written  time.Time
	api      kube.API
	nodeName string
}

// credentials never takes the kubeconfig of a saved host, which would lead to the
// Node that the copy was taken from. The other two values are kubelet's, or "".
func (r *round) credentials(nodeName, kubeconfig string) kube.Credentials {
	c := kube.Credentials{
		Kubeconfig: r.settings.Kubeconfig, InPod: r.Host.InPod, Hostname: r.Host.Hostname(),
		NodeName: cmp.Or(r.settings.NodeName, strings.ToLower(strings.TrimSpace(nodeName))),
	}
	switch {
	case !r.Host.Live || kubeconfig == "":
	case !c.InPod && (c.Kubeconfig == "" || c.Kubeconfig == kubeconfig):
		c.Kubeconfig, c.IsKubelets, c.Namespace = kubeconfig, true, r.leaseNamespace()
	default:
		c.Kubelets, c.Host = kubeconfig, r.Host
	}
	return c
}

// leaseNamespace is that of a turn which is still open, since the rollback guard may not have the settings.
func (r *round) leaseNamespace() string {
	if closed := r.store.Turn.Closure; closed != nil && closed.Namespace != "" {
		return closed.Namespace
	}
	if slot := r.store.Turn.Slot; slot != nil {
		return slot.Namespace
	}
	return r.settings.LeaseNamespace
}

// dial returns the way to the API server. It makes no call.
func (a *Agent) dial(c kube.Credentials) kube.Link {
	var written time.Time
	if info, err := a.Host.Disk.Stat(c.Kubeconfig); err == nil && info.Mode().IsRegular() {
		written = info.ModTime()
	}
	known := &a.memory.connection
	if known.api == nil || known.credentials != c || !known.written.Equal(written) {
		api, name, err := a.Connect(c)
		if err != nil {
			*known = connection{}
			return kube.Link{Credentials: c, Fault: err}
		}
		*known = connection{c, written, api, name}
	}
	return kube.Link{API: known.api, NodeName: known.nodeName, Credentials: c}
}

// finder asks systemd only on a live host, and never at boot, when the bus may not be up yet.
func (r *round) finder() distro.Finder {
	f := distro.Finder{Host: r.Host, Unit: r.settings.KubeletUnit}
	if r.Host.Live && !r.booting {
		f.Systemd = r.Systemd
	}
	return f
}

// connect takes the Node's name and the kubeconfig from kubelet, where the settings give none.
func (r *round) connect(nodeName, kubeconfig string) {
	r.link = kube.Link{Fault: kube.ErrBooting}
	if !r.booting {
		r.link = r.dial(r.credentials(nodeName, kubeconfig))
	}
}
