package host

// This file is for callers that have no census. It takes what cannot be read for absent.

// Processes returns all processes, by PID. It reads only their cgroups.
func (h *Host) Processes() []Process {
	pids, _ := h.PIDs()
	lists := CPULists{}
	var all []Process
	for _, pid := range pids {
		p := h.Process(pid)
		p.lists = lists
		all = append(all, p)
	}
	return all
}

// Threads is ReadThreads without the error.
func (p Process) Threads() []Thread {
	if p.lists == nil {
		p.lists = CPULists{}
	}
	threads, _ := p.ReadThreads(p.lists)
	return threads
}
