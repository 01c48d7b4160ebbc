package fakenode

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ovs"
)

// SwitchPID is that of ovs-vswitchd.
const SwitchPID = 400

// Switch is an Open vSwitch that follows its mask at once. Like the real one, it accepts any mask.
type Switch struct {
	Host   Host
	Cgroup string
	Mask   string
	// PortList holds ports that have two queues each.
	PortList []ovs.Port
	// Before, if set, is called before each call, which fails with what it returns.
	Before func(call string) error
	// Unpinnable are CPUs on which a thread fails to pin itself, and Deaf those on which it polls nothing.
	Unpinnable, Deaf cpuset.CPUSet
	// Writes counts those of the mask, and Restarts those of the ports.
	Writes, Restarts int

	polled cpuset.CPUSet
}

// StartSwitch starts one with a port, outside the fences.
func (h Host) StartSwitch(mask string) *Switch {
	s := &Switch{Host: h, Cgroup: "/pinned.slice/ovs-vswitchd.service", PortList: []ovs.Port{{Name: "p0", Node: -1}}}
	s.Set(mask)
	s.Restarts = 0
	return s
}

// Set is someone else's write, or a start with a mask. Without one, the switch polls on CPU 0.
func (s *Switch) Set(mask string) {
	before := s.polled.Size()
	s.Mask, s.polled = mask, ovs.ParseMask(mask)
	if mask == "" {
		s.polled = cpuset.New(0)
	}
	if s.polled.Size() != before {
		s.Restarts++
	}
	s.Host.Write(ovs.RunDir+"/ovs-vswitchd.pid", fmt.Sprintln(SwitchPID))
	s.Host.Kill(SwitchPID)
	s.Host.Spawn(Process{PID: SwitchPID, Cgroup: s.Cgroup, Argv: []string{"ovs-vswitchd"}, CPUs: "0", Threads: map[string]string{"urcu": "0"}})
	for _, cpu := range s.polled.List() {
		cpus := fmt.Sprint(cpu)
		if s.Unpinnable.Contains(cpu) {
			cpus = "0-1"
		}
		s.Host.AddThread(SwitchPID, SwitchPID+10+cpu, fmt.Sprintf("pmd-c%02d/id:9", cpu), cpus)
	}
}

// Stop ends it, and takes its run directory away, as a power cut does.
func (s *Switch) Stop() {
	s.polled = cpuset.New()
	s.Host.Kill(SwitchPID)
	s.Host.Remove(ovs.RunDir)
}

// Polled returns the CPUs that have a poll thread.
func (s *Switch) Polled() cpuset.CPUSet { return s.polled }

func (s *Switch) call(ctx context.Context, name string) error {
	if s.Before != nil {
		if err := s.Before(name); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// Settings implements vswitch.Switch.
func (s *Switch) Settings(ctx context.Context, _ string) (ovs.Settings, error) {
	if err := s.call(ctx, "settings"); err != nil {
		return ovs.Settings{}, err
	}
	return ovs.Settings{Mask: s.Mask, Isolates: true}, nil
}

// Ports implements vswitch.Switch.
func (s *Switch) Ports(ctx context.Context, _ string) ([]ovs.Port, error) {
	return s.PortList, s.call(ctx, "ports")
}

// SwapMask implements vswitch.Switch.
func (s *Switch) SwapMask(ctx context.Context, _, from, to string) error {
	if err := s.call(ctx, "write"); err != nil {
		return err
	}
	if s.Mask != from {
		return ovs.ErrChanged
	}
	s.Writes++
	s.Set(to)
	return nil
}

// Threads implements vswitch.Switch. The first thread without a pinned queue gets all that are not pinned.
func (s *Switch) Threads(ctx context.Context, _ string) ([]ovs.Thread, error) {
	if err := s.call(ctx, "threads"); err != nil {
		return nil, err
	}
	free := s.polled
	for _, port := range s.PortList {
		free = free.Difference(cpuset.New(slices.Collect(maps.Values(port.Pins))...))
	}
	var threads []ovs.Thread
	for _, cpu := range s.polled.List() {
		t := ovs.Thread{CPU: cpu, Busy: new(0.25)}
		for _, port := range s.PortList {
			for id := range 2 {
				pin, isPinned := port.Pins[id]
				isOwn := isPinned && pin == cpu || (!isPinned || !s.polled.Contains(pin)) && slices.Index(free.List(), cpu) == 0
				if isOwn && !s.Deaf.Contains(cpu) {
					t.Queues = append(t.Queues, ovs.Queue{Port: port.Name, ID: id})
				}
			}
		}
		threads = append(threads, t)
	}
	return threads, nil
}
