package fakenode

import (
	"fmt"
	"maps"
	"path"
	"strings"
)

// The methods here are for a host that an agent reads at the same time. Like
// the kernel, they never show half a file or half a process.

// Task is a thread of a process, other than its main one.
type Task struct {
	Name string
	CPUs string
}

// WriteAtOnce is Write, but leaves a file alone if it has this text already.
func (h Host) WriteAtOnce(name, text string) {
	if h.exists(name) && h.Read(name) == text {
		return
	}
	if h.Memory != nil {
		h.Write(name, text)
		return
	}
	h.Write(name+".new", text)
	h.rename(name+".new", name)
}

// SpawnAtOnce is Spawn with tasks in the place of p.Threads. They are numbered
// in order after the main thread, which is listed as a task too. If the process
// exists, it keeps its start time, and only what differs is written. Root has
// the files of a process with a root of its own, by the names that it sees.
func (h Host) SpawnAtOnce(p Process, tasks []Task, root map[string]string) {
	dir := fmt.Sprintf("/proc/%d", p.PID)
	files := h.processFiles(p, tasks)
	for name, text := range root {
		files[path.Join("root", name)] = text
	}
	if h.exists(dir) {
		delete(files, "stat")
		for name, text := range files {
			h.WriteAtOnce(path.Join(dir, name), text)
		}
		return
	}
	for name, text := range files {
		h.Write(path.Join(hiddenProcess(p.PID), name), text)
	}
	h.rename(hiddenProcess(p.PID), dir)
}

// KillAtOnce is Kill.
func (h Host) KillAtOnce(pid int) {
	if dir := fmt.Sprintf("/proc/%d", pid); h.exists(dir) {
		h.rename(dir, hiddenProcess(pid))
		h.Remove(hiddenProcess(pid))
	}
}

// processFiles returns a process's files, by their names within its directory.
func (h Host) processFiles(p Process, tasks []Task) map[string]string {
	scratch := Host{Root: "/", Memory: newMemory(h.clock.now), clock: h.clock, t: h.t}
	scratch.Spawn(p)
	dir := fmt.Sprintf("/proc/%d", p.PID)
	files := map[string]string{}
	for name, text := range scratch.Files(dir) {
		files[strings.TrimPrefix(name, dir+"/")] = text
	}
	maps.Copy(files, taskFiles(p.PID, Task{Name: strings.TrimSpace(files["comm"]), CPUs: p.CPUs}))
	for i, task := range tasks {
		maps.Copy(files, taskFiles(p.PID+1+i, task))
	}
	return files
}

func taskFiles(tid int, task Task) map[string]string {
	return map[string]string{
		fmt.Sprintf("task/%d/comm", tid):   task.Name + "\n",
		fmt.Sprintf("task/%d/status", tid): fmt.Sprintf("Name:\t%s\nCpus_allowed_list:\t%s\n", task.Name, task.CPUs),
	}
}

// hiddenProcess is a name in procfs that no reader takes for a process.
func hiddenProcess(pid int) string { return fmt.Sprintf("/proc/.%d", pid) }

func (h Host) exists(name string) bool {
	_, err := h.Attach(nil).Disk.Lstat(h.Path(name))
	return err == nil
}

func (h Host) rename(from, to string) { h.must(h.Attach(nil).Disk.Rename(h.Path(from), h.Path(to))) }
