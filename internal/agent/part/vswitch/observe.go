// Package vswitch is the part that holds the CPUs of Open vSwitch's poll threads. With a pmd pool, it keeps their mask to that.
package vswitch

import (
	"cmp"
	"context"
	"errors"
	"os"
	"regexp"
	"strings"
	"sync"
	"time"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ovs"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

const (
	program = "ovs-vswitchd"
	// leftAloneFor is how long a switch that has let a question time out is not asked again.
	leftAloneFor = 30 * time.Second
	// savedSettings is where a sosreport has them.
	savedSettings = "/sos_commands/openvswitch/ovs-vsctl_-t_5_get_Open_vSwitch_._other_config"
)

var savedMask = regexp.MustCompile(`pmd-cpu-mask="?(\w+)`)

// Switch is Open vSwitch, as ovs.Client reaches it.
type Switch interface {
	Settings(ctx context.Context, dir string) (ovs.Settings, error)
	Ports(ctx context.Context, dir string) ([]ovs.Port, error)
	Threads(ctx context.Context, dir string) ([]ovs.Thread, error)
	SwapMask(ctx context.Context, dir, from, to string) error
}

// Part is the node's switch.
type Part struct {
	Switch Switch
	// pids are those of the switch and of its monitor when they were last seen, and spare the scan of all processes.
	pids []int
	// timeout is the last one, which stands for every answer until askAgain.
	timeout  error
	askAgain time.Time
}

// Name implements plan.Part.
func (*Part) Name() string { return "switch" }

// Observed is the switch at one moment.
type Observed struct {
	*plan.Snapshot
	part   *Part
	tx     plan.Tx[Record]
	record Record
	// isInstalled says that it has its run directory. Silence says why settings are not those of a running database.
	isInstalled bool
	settings    ovs.Settings
	silence     error
	// The rest is read at its first use. Polled are the CPUs that poll threads are pinned to, by the kernel's word.
	polled  func() (cpuset.CPUSet, error)
	ports   func() ([]ovs.Port, error)
	threads func() ([]ovs.Thread, error)
}

// Observe implements plan.Part.
func (p *Part) Observe(ctx context.Context, s *plan.Snapshot, tx plan.Tx[Record]) (plan.Observed, Record) {
	o := p.glance(ctx, s, tx.Record())
	o.tx = tx
	o.noteSettings()
	return o, o.record
}

func (p *Part) glance(ctx context.Context, s *plan.Snapshot, record Record) *Observed {
	o := &Observed{Snapshot: s, part: p, record: record, isInstalled: s.Host.Exists(ovs.RunDir)}
	o.polled = sync.OnceValues(func() (cpuset.CPUSet, error) { return p.readPolled(s.Census) })
	o.ports = sync.OnceValues(func() ([]ovs.Port, error) { return ask(ctx, o, p.Switch.Ports) })
	o.threads = sync.OnceValues(func() ([]ovs.Thread, error) { return ask(ctx, o, p.Switch.Threads) })
	o.settings, o.silence = ask(ctx, o, p.Switch.Settings)
	if !s.Host.Live {
		text, _ := s.Host.Get(savedSettings)
		if match := savedMask.FindStringSubmatch(text); match != nil {
			o.settings.Mask = match[1]
		}
	}
	return o
}

// ask spares a look the wait for a switch that hangs.
func ask[T any](ctx context.Context, o *Observed, question func(context.Context, string) (T, error)) (T, error) {
	var none T
	switch {
	case !o.Host.Live:
		return none, errors.New("this is a saved host")
	case !o.isInstalled:
		return none, errors.New(ovs.RunDir + " is missing")
	case o.Booting:
		return none, errors.New("the host is booting")
	case time.Now().Before(o.part.askAgain):
		return none, o.part.timeout
	}
	dir, err := o.Host.Path(ovs.RunDir)
	if err != nil {
		return none, err
	}
	answer, err := question(ctx, dir)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		o.part.timeout, o.part.askAgain = err, time.Now().Add(leftAloneFor)
	}
	return answer, err
}

// noteSettings brings the record up to date with all that takes no step.
func (o *Observed) noteSettings() {
	r := &o.record
	if o.Want != nil {
		wanted, applied := poolOf(o.Want), layout.Recorded(o.Applied).CPUs(cpupool.RolePMD)
		r.Failed = r.failures(wanted, applied)
		if wanted.IsEmpty() && applied.IsEmpty() {
			r.Kept = nil
		}
	}
	if o.silence != nil {
		return
	}
	if r.Move != nil && o.settings.Mask != r.Move.To {
		// It was never written, or has been undone.
		r.Move = nil
	}
	if pool := poolOf(o.Want); r.Move == nil && !pool.IsEmpty() && pool.Equals(o.mask()) && !pool.Equals(r.keptCPUs()) {
		*r = r.keeping(o.settings.Mask, pool)
	}
	if polled, unseen := o.polled(); unseen == nil {
		r.Seen = polled.Union(o.mask()).String()
	}
}

// poolOf returns the CPUs that a layout, which may be nil, wants as the mask.
func poolOf(l *layout.Layout) cpuset.CPUSet {
	if l == nil {
		return cpuset.New()
	}
	return l.Pools.CPUs(cpupool.RolePMD)
}

func (o *Observed) mask() cpuset.CPUSet {
	return ovs.ParseMask(o.settings.Mask).Intersection(o.Topology.Present)
}

// has returns the CPUs on which the switch polls, or would with its next port.
func (o *Observed) has() (cpuset.CPUSet, error) {
	polled, unseen := o.polled()
	return polled.Union(o.mask(), o.remembered()), unseen
}

// remembered returns those that a silent switch had last. One without its run directory may have been
// removed for good, and so has none of those that a person has since let others have.
func (o *Observed) remembered() cpuset.CPUSet {
	if o.silence == nil {
		return cpuset.New()
	}
	seen := layout.CPUs(o.record.Seen)
	if o.isInstalled {
		return seen
	}
	applied := layout.Recorded(o.Applied)
	return seen.Difference(layout.Pods.Among(applied).Union(layout.Guests.Among(applied)))
}

// isHandedBack reports whether the wanted layout leaves the mask to the site again. One that is lost still comes back until then.
func (o *Observed) isHandedBack() bool {
	return o.Want != nil && poolOf(o.Want).IsEmpty() && (o.silence != nil || o.settings.Mask != "")
}

// held adds those that it is to get back.
func (o *Observed) held() (cpuset.CPUSet, error) {
	cpus, unseen := o.has()
	if m := o.record.Move; m != nil {
		cpus = cpus.Union(ovs.ParseMask(m.From), ovs.ParseMask(m.To))
	}
	if !o.isHandedBack() {
		cpus = cpus.Union(o.record.keptCPUs())
	}
	return cpus, unseen
}

func isSwitch(p *census.Process) bool { return p != nil && p.Name == program }

func (p *Part) findSwitch(c *census.Census) ([]*census.Process, error) {
	var found []*census.Process
	for _, pid := range p.pids {
		if known, _ := c.Process(pid).Get(); isSwitch(known) {
			found = append(found, known)
		}
	}
	if len(found) > 0 && len(found) == len(p.pids) {
		return found, nil
	}
	processes, unseen := c.Processes().Get()
	found, p.pids = nil, nil
	for _, process := range processes {
		if isSwitch(process) && !process.IsTenants() {
			found, p.pids = append(found, process), append(p.pids, process.PID)
		}
	}
	return found, unseen
}

func (p *Part) readPolled(c *census.Census) (cpuset.CPUSet, error) {
	processes, unseen := p.findSwitch(c)
	var polled []census.CPUList
	for _, process := range processes {
		threads, err := process.Threads().Get()
		unseen = cmp.Or(unseen, err)
		for _, t := range threads {
			if strings.HasPrefix(t.Name, "pmd") && t.CPUs.Size() == 1 {
				polled = append(polled, t.CPUList)
			}
		}
	}
	return census.Union(polled...), unseen
}

// Status implements plan.Observed. A switch that starts anew may have lost its mask.
func (o *Observed) Status() plan.Status {
	if o.record.Kept == nil {
		return plan.Status{}
	}
	return plan.Status{Watch: []string{ovs.RunDir + "/" + program + ".pid"}}
}
