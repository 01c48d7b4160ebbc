package census

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// readRunning returns the guest that a process runs, or nil. Beside an error, the guest has the threads that could be read.
func (p *Process) readRunning() (*Guest, error) {
	isNamed := strings.Contains(p.Name, "qemu-system") || strings.Contains(p.Name, "qemu-kvm") || p.Name == "kvm"
	// A program can make the read of its command line wait, so a pod's process must at least have QEMU's name.
	if !isNamed && p.InPod {
		return nil, nil
	}
	argv, err := p.ReadArgv()
	if len(argv) == 0 && err == nil && isNamed && p.Owner != Root && !p.census.host.Live {
		return nil, fmt.Errorf("the command line of %s, PID %d in %s, was not saved", p.Name, p.PID, p.Group)
	}
	if len(argv) == 0 || isProbe(argv) || !isNamed && !slices.ContainsFunc(argv, describesMachine) {
		return nil, err
	}
	threads, err := p.Threads().Get()
	hasNamedVCPUs := slices.ContainsFunc(threads, isVCPU)
	if !isNamed && !hasNamedVCPUs {
		// It only passes the arguments on, as sudo or a script does.
		return nil, err
	}
	g := guestOfCommand(argv)
	g.Name, g.PID, g.InPod = cmp.Or(g.Name, fmt.Sprintf("PID %d", p.PID)), p.PID, p.InPod
	for _, t := range threads {
		// Without names, any thread may be a virtual CPU.
		g.place(t.CPUList, !hasNamedVCPUs || isVCPU(t))
		if isVCPU(t) {
			g.VCPUCount++
		}
	}
	return g, err
}

// isVCPU goes by the name that libvirt has QEMU give to such a thread, as in "CPU 0/KVM".
func isVCPU(t Thread) bool { return strings.HasPrefix(t.Name, "CPU ") }

func describesMachine(arg string) bool {
	return slices.Contains([]string{"-machine", "-M", "-accel", "-enable-kvm", "-smp"}, arg) || strings.HasPrefix(arg, "guest=")
}

// isProbe reports whether QEMU runs without a machine, as it does when libvirt asks for its capabilities.
func isProbe(argv []string) bool {
	machine, _, _ := strings.Cut(cmp.Or(after(argv, "-machine"), after(argv, "-M")), ",")
	return strings.TrimPrefix(machine, "type=") == "none"
}

func guestOfCommand(argv []string) *Guest {
	name, _, _ := strings.Cut(strings.TrimPrefix(after(argv, "-name"), "guest="), ",")
	return &Guest{
		// The copies let go of a command line of many kilobytes.
		Name: strings.Clone(name), UUID: strings.Clone(after(argv, "-uuid")), Memory: memoryOfProcess(argv),
		IsNovas: strings.HasPrefix(name, novaPrefix) || strings.Contains(after(argv, "-smbios"), "product=OpenStack"),
	}
}

// after returns the argument of one of QEMU's options, or "".
func after(argv []string, option string) string {
	if i := slices.Index(argv, option); i >= 0 && i+1 < len(argv) {
		return argv[i+1]
	}
	return ""
}
