// Package config holds the agent's settings. Each simple setting is a flag, an
// environment variable and a key of the config file, which win in that order.
package config

import (
	"errors"
	"net"
	"net/netip"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// Paths on the host.
const (
	DefaultPath  = "/etc/kubelet-cpu-agent/config.yaml"
	DefaultFacts = "/etc/ansible/facts.d/cpu_allocation.fact"
	PauseFile    = "/etc/kubelet-cpu-agent/pause"
)

// ProposalName is the file beside the config that is planned and reported, but never applied.
const ProposalName = "proposed.yaml"

// The values of --reserve.
const (
	ReserveCount  = "count"
	ReserveCPUSet = "cpuset"
	ReserveStrict = "strict"
)

// Config is the agent's settings.
type Config struct {
	// Path is the file that was read, or "". IsDefault says that nobody named it.
	Path      string
	IsDefault bool
	// IsBlank says that the file holds nothing at all, as while it is being replaced.
	IsBlank bool
	// Data is the file, and ID identifies its settings. ID is "" if there are none.
	Data []byte
	ID   string
	// RejectedID is the ID of a file that could not be used, if it got so far as to have one.
	RejectedID string

	Facts              string
	Profile            string
	DefaultPool        string
	AllowNoDefaultPool bool
	// KubeReserved is nil to keep kubelet's present value.
	KubeReserved *cpupool.Millicores
	// Reserve is "", and Fences nil, to leave the choice to the node.
	Reserve string
	Fences  Fences

	Role             string
	Address          netip.Addr
	AddressInterface string

	KubeletConfig    string
	KubeletConfigDir string
	KubeletVersion   kubeletcfg.Version
	KubeletUnit      string
	KubeletHealthURL string
	Kubeconfig       string
	NodeName         string

	Observe            bool
	Restart            string
	Settle             time.Duration
	VerifyTimeout      time.Duration
	MaxRestartsPerHour int
	Override           code.Overrides

	MaxConcurrentRestarts int
	LeaseNamespace        string

	// Nova is nil, and NovaConfig "", to find out how nova-compute reads its settings.
	Nova          *bool
	NovaConfig    string
	NovaNamespace string
	NovaRestart   string

	Listen        string
	Debounce      time.Duration
	Resync        time.Duration
	AuditInterval time.Duration

	// These come only from the file.
	Roles    map[string]cpupool.Role
	Pools    []cpupool.Request
	Memory   Memory
	Profiles []Profile
	// Canary is nil if all nodes may start on a new config at once.
	Canary *Canary
	// Templates holds the parts of a whole kubelet config: common, master, worker.
	Templates map[string]kubeletcfg.File
}

// Flags returns the simple settings as flags that set c, and gives c its defaults.
func (c *Config) Flags() *pflag.FlagSet {
	f := pflag.NewFlagSet("settings", pflag.ContinueOnError)
	f.SortFlags = false
	f.StringVar(&c.Facts, "facts", "", "`file` with the pools, sysfs to guess them, or off to read none (default "+DefaultFacts+", if there)")
	f.StringVar(&c.Profile, "profile", "", "`name` of the config's profile to use, whatever the Node's labels are")
	f.StringVar(&c.DefaultPool, "default-pool", "", "`name` of the pool for ordinary pods (default: the pool whose role is default)")
	f.Var(boolean(&c.AllowNoDefaultPool), "allow-no-default-pool", "accept a node that has no allocatable CPU")
	f.Var(value(&c.KubeReserved, nil, parseKubeReserved), "kube-reserved", "CPU `quantity` for Kubernetes' own daemons (default: kubelet's present value)")
	f.Var(choice(&c.Reserve, "", ReserveCount, ReserveCPUSet, ReserveStrict), "reserve", "`mode` in which kubelet reserves CPUs: count, cpuset or strict (default: cpuset under the static CPU manager, and else count)")
	f.Var(&c.Fences, "fence", "`list` of what to keep off the guests' CPUs: any of pods, host and irq, or none (default: pods, where the pools have CPUs for guests)")

	f.Var(choice(&c.Role, "", "master", "worker"), "role", "write the whole kubelet config for this kind of `node`: master or worker (default: only the CPU keys)")
	f.Var(value(&c.Address, netip.Addr{}, parseAddress), "address", "`IP` for kubelet to serve on, with --role")
	f.StringVar(&c.AddressInterface, "address-interface", "", "take that IP from the interface of this `name`")

	f.Var(value(&c.KubeletConfig, "", hostPath), "kubelet-config", "kubelet's config `file` (default: discovered)")
	f.Var(value(&c.KubeletConfigDir, "", hostPath), "kubelet-config-dir", "kubelet's drop-in `directory` (default: discovered)")
	f.Var(value(&c.KubeletVersion, "", kubeletcfg.ParseVersion), "kubelet-version", "kubelet's `version` (default: discovered)")
	f.Var(value(&c.KubeletUnit, "", unitName), "kubelet-unit", "systemd `unit` to restart; you must name it if it runs more than kubelet (default: discovered)")
	f.StringVar(&c.KubeletHealthURL, "kubelet-health-url", "", "`URL` of kubelet's health check (default: discovered)")
	f.StringVar(&c.Kubeconfig, "kubeconfig", "", "kubeconfig `file` (default: the pod's service account, or else kubelet's own)")
	f.StringVar(&c.NodeName, "node-name", "", "`name` of this host's Node (default: discovered)")

	f.Var(boolean(&c.Observe), "observe", "change nothing, and only report on the Node what the agent would do")
	f.Var(choice(&c.Restart, "auto", "never"), "restart", "`when` to restart kubelet: auto, or never to write its config and leave the restart to you")
	f.Var(value(&c.Settle, 10*time.Second, duration(0)), "settle", "`time` that kubelet must stay up after a restart")
	f.Var(value(&c.VerifyTimeout, 2*time.Minute, duration(time.Second)), "verify-timeout", "`time` that kubelet gets to restart, and again to turn healthy")
	f.Var(value(&c.MaxRestartsPerHour, 6, atLeast(1)), "max-restarts-per-hour", "`number` of restarts in an hour after which changes wait")
	f.Var(&codes{&c.Override}, "override", "go ahead despite the finding with this `code`; can be repeated")

	f.Var(value(&c.MaxConcurrentRestarts, 1, atLeast(0)), "max-concurrent-restarts", "`number` of nodes that may change at once; 0 for all of them")
	f.Var(value(&c.LeaseNamespace, nodeapi.DefaultNamespace, namespace), "lease-namespace", "`namespace` of the Leases with which nodes take turns")
	f.Var(value(new(time.Duration), 0, duration(0)), "stagger", "`time` that has no effect, and is accepted because stored configs have it")

	f.Var(optionalBoolean(&c.Nova), "nova", "publish Nova's settings on the Node for its pod, or with false give Nova none (default: deliver them as nova-compute reads them)")
	f.Var(value(&c.NovaConfig, "", novaPath), "nova-config", "write Nova's settings to this `file` (default: one in the directory that the host's nova-compute reads)")
	f.Var(value(&c.NovaNamespace, nodeapi.DefaultNovaNamespace, namespace), "nova-namespace", "`namespace` of Nova's pods; one elsewhere counts as Nova's only if it mounts the host's libvirt")
	f.Var(choice(&c.NovaRestart, "never", "auto"), "nova-restart", "`when` to restart the host's nova-compute unit: never, or auto whenever Nova's settings change")

	f.Var(value(&c.Listen, "", listenAddress), "listen", "`address` for /metrics, /healthz and /readyz, or off (default :9858 on a live host)")
	f.Var(value(&c.Debounce, 250*time.Millisecond, duration(time.Millisecond)), "debounce", "`time` that the daemon waits after a file has changed, for further changes")
	f.Var(value(&c.Resync, time.Minute, duration(100*time.Millisecond)), "resync", "`time` between the daemon's checks for changes that send no event, such as CPU hotplug")
	f.Var(value(&c.AuditInterval, 10*time.Minute, duration(time.Second)), "audit-interval", "`time` between the audits that the daemon makes for its metrics")
	f.VisitAll(func(flag *pflag.Flag) {
		if flag.Value.Type() == "bool" {
			flag.NoOptDefVal = "true"
		}
	})
	return f
}

// IgnoresFacts reports whether the settings say that no file has the pools.
func (c *Config) IgnoresFacts() bool { return isOff(c.Facts) }

// GuessesPools reports whether the settings ask for a guess from sysfs.
func (c *Config) GuessesPools() bool { return strings.EqualFold(c.Facts, "sysfs") }

// MayRestart reports whether the agent may restart kubelet.
func (c *Config) MayRestart() bool { return c.Restart != "never" }

// LeavesNovaAlone reports whether the settings keep the agent from finding a way to give Nova its settings.
func (c *Config) LeavesNovaAlone() bool { return c.Nova != nil && !*c.Nova }

// MayRestartNova reports whether the agent may restart the host's nova-compute.
func (c *Config) MayRestartNova() bool { return c.NovaRestart == "auto" }

func (c *Config) validate() error {
	if c.MayRestartNova() && c.LeavesNovaAlone() && c.NovaConfig == "" {
		return errors.New("novaRestart is auto, and with nova: false the agent gives Nova nothing to restart for; remove one of them")
	}
	if c.Address.IsValid() && c.AddressInterface != "" {
		return errors.New("address and addressInterface are both set; keep one")
	}
	return nil
}

func parseKubeReserved(text string) (*cpupool.Millicores, error) {
	m, err := cpupool.ParseMillicores(text)
	return &m, err
}

func parseAddress(text string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(text)
	if err != nil || addr.Zone() != "" {
		return addr, errors.New("want an IP address such as 192.0.2.10")
	}
	return addr.Unmap(), nil
}

func hostPath(text string) (string, error) {
	if !path.IsAbs(text) {
		return "", errors.New("want the absolute path that it has on the host")
	}
	return path.Clean(text), nil
}

func novaPath(text string) (string, error) {
	if path.Ext(text) != ".conf" || path.Base(text) == "nova.conf" {
		return "", errors.New("want a .conf file for the agent alone, such as /etc/nova/nova.conf.d/90-cpu-pools.conf")
	}
	return hostPath(text)
}

var unitSyntax = regexp.MustCompile(`^[\w:.@-]+$`)

func unitName(text string) (string, error) {
	if !unitSyntax.MatchString(text) {
		return "", errors.New("want a unit's name such as kubelet.service")
	}
	return strings.TrimSuffix(text, ".service") + ".service", nil
}

func namespace(text string) (string, error) {
	if len(validation.IsDNS1123Label(text)) > 0 {
		return "", errors.New("want the name of a namespace")
	}
	return text, nil
}

func listenAddress(text string) (string, error) {
	if strings.EqualFold(text, "off") {
		return "off", nil
	}
	if _, _, err := net.SplitHostPort(text); err != nil {
		return "", errors.New("want an address such as :9858, or off")
	}
	return text, nil
}
