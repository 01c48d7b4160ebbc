package census

import (
	"strconv"
	"time"

	"github.com/prometheus/procfs"
	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// Sample is the kernel's counters at one moment, in seconds. One that cannot be read is absent.
type Sample struct {
	At time.Time
	// busy, idle and waited go by CPU, and vcpus by a guest's PID and then by the thread.
	busy, idle, waited map[int]float64
	vcpus              map[int]map[int]float64
}

// TakeSample reads those of each CPU, and of the guests' virtual ones.
func TakeSample(h *host.Host, guests []Guest) Sample {
	s := Sample{At: time.Now(), busy: map[int]float64{}, idle: map[int]float64{}, waited: map[int]float64{}, vcpus: map[int]map[int]float64{}}
	dir, err := h.Path("/proc")
	if err != nil {
		return s
	}
	proc, err := procfs.NewFS(dir)
	if err != nil {
		return s
	}
	stat, _ := proc.Stat()
	for cpu, t := range stat.CPU {
		// User has the guests' time in it.
		s.busy[int(cpu)], s.idle[int(cpu)] = t.User+t.Nice+t.System+t.IRQ+t.SoftIRQ+t.Steal, t.Idle+t.Iowait
	}
	if queues, err := proc.Schedstat(); err == nil {
		for _, queue := range queues.CPUs {
			if cpu, err := strconv.Atoi(queue.CPUNum); err == nil {
				s.waited[cpu] = float64(queue.WaitingNanoseconds) / 1e9
			}
		}
	}
	for _, g := range guests {
		if g.PID != 0 {
			s.vcpus[g.PID] = readVCPUWaits(proc, g.PID)
		}
	}
	return s
}

func readVCPUWaits(proc procfs.FS, pid int) map[int]float64 {
	waits := map[int]float64{}
	threads, _ := proc.AllThreads(pid)
	for _, thread := range threads {
		if name, _ := thread.Comm(); !isVCPU(Thread{Name: name}) {
			continue
		}
		if stat, err := thread.Schedstat(); err == nil {
			waits[thread.PID] = float64(stat.WaitingNanoseconds) / 1e9
		}
	}
	return waits
}

// Load is what has happened between two samples. Each figure is nil if it is not known.
type Load struct{ From, To Sample }

// growth adds up how some CPUs' counters have grown.
func growth(from, to map[int]float64, cpus cpuset.CPUSet) (sum float64, isKnown bool) {
	for _, cpu := range cpus.UnsortedList() {
		before, had := from[cpu]
		after, has := to[cpu]
		if !had || !has {
			return 0, false
		}
		sum += max(0, after-before)
	}
	return sum, !cpus.IsEmpty()
}

// Busy returns the part of their time for which some CPUs were not idle.
func (l Load) Busy(cpus cpuset.CPUSet) *float64 {
	busy, isKnown := growth(l.From.busy, l.To.busy, cpus)
	idle, _ := growth(l.From.idle, l.To.idle, cpus)
	if !isKnown || busy+idle == 0 {
		return nil
	}
	return new(busy / (busy + idle))
}

// Wait returns how many threads waited for each of some CPUs, on average.
func (l Load) Wait(cpus cpuset.CPUSet) *float64 {
	waited, isKnown := growth(l.From.waited, l.To.waited, cpus)
	if !isKnown {
		return nil
	}
	return new(waited / l.To.At.Sub(l.From.At).Seconds() / float64(cpus.Size()))
}

// WaitOf returns the part of the time for which a guest's worst virtual CPU waited for a real one.
func (l Load) WaitOf(g Guest) *float64 {
	var longest *float64
	for thread, after := range l.To.vcpus[g.PID] {
		before, had := l.From.vcpus[g.PID][thread]
		if wait := (after - before) / l.To.At.Sub(l.From.At).Seconds(); had && (longest == nil || wait > *longest) {
			longest = &wait
		}
	}
	return longest
}
