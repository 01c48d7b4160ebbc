package host

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Thread is one task of a process.
type Thread struct {
	ID   int
	Name string
	// CPUList is where the kernel lets it run: its affinity within its cpuset.
	CPUList
}

// IsIOWorker reports whether io_uring has started it. The kernel chooses the CPUs of such a thread, so they are no pin.
func (t Thread) IsIOWorker() bool { return strings.HasPrefix(t.Name, "iou-wrk-") }

// ReadThreads returns the process's tasks, without those that have ended.
// Beside an error, it returns those that could be read.
func (p Process) ReadThreads(lists CPULists) ([]Thread, error) {
	var faults Faults
	tids, err := p.host.numericEntries(p.path("task"))
	if !isGone(err) {
		faults.Add(err)
	}
	file := func(tid int) string { return "task/" + strconv.Itoa(tid) + "/status" }
	if len(tids) == 0 {
		// A saved host may have only the main thread.
		tids, file = []int{p.PID}, func(int) string { return "status" }
		faults.Add(p.checkSavedThreads())
	}
	threads := make([]Thread, 0, len(tids))
	for _, tid := range tids {
		t, err := p.readThread(tid, file(tid), lists)
		faults.Add(err)
		if t.List != "" {
			threads = append(threads, t)
		}
	}
	return threads, faults.Err()
}

// checkSavedThreads finds a process of a saved host that had more threads than the main one.
func (p Process) checkSavedThreads() error {
	if p.host.Live {
		return nil
	}
	if count, _ := strconv.Atoi(statusField(p.read("status"), "Threads")); count > 1 {
		return fmt.Errorf("%s was not saved, and the process had %d threads", p.path("task"), count)
	}
	return nil
}

// readThread returns a thread without CPUs for one that has ended.
func (p Process) readThread(tid int, file string, lists CPULists) (Thread, error) {
	status, err := p.readFile(file)
	if status == "" {
		return Thread{}, err
	}
	// A zombie keeps its last affinity, and never runs again.
	if state := statusField(status, "State"); strings.HasPrefix(state, "Z") || strings.HasPrefix(state, "X") {
		return Thread{}, nil
	}
	text, hasList := findStatusField(status, "Cpus_allowed_list")
	if !hasList {
		return Thread{}, fmt.Errorf("%s has no Cpus_allowed_list", p.path(file))
	}
	cpus, err := lists.Parse(text)
	if err != nil {
		return Thread{}, fmt.Errorf("%s: %w", p.path(file), err)
	}
	return Thread{ID: tid, Name: strings.Clone(statusField(status, "Name")), CPUList: cpus}, nil
}

// ReadCpusetCgroup returns a thread's cgroup in the hierarchy that has the cpuset controller, and "" once the thread is gone.
func (p Process) ReadCpusetCgroup(t Thread) (group string, isV1 bool, err error) {
	text, err := p.readFile("task/" + strconv.Itoa(t.ID) + "/cgroup")
	for line := range strings.Lines(text) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, name, _ := strings.Cut(rest, ":")
		if slices.Contains(strings.Split(controllers, ","), "cpuset") {
			return name, true, nil
		}
		if controllers == "" {
			group = name
		}
	}
	return group, false, err
}
