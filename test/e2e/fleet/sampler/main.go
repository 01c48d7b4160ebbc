// Sampler runs inside the lab's node. While a marker file exists, it compares the CPUs of every
// thread with those that Nova is offered and those that the switch polls on, and prints what it finds. It shares no code with the agent.
package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"k8s.io/utils/cpuset"
)

const (
	marker = "/etc/sampler-on"
	// kernelMarker adds the kernel's threads. It is lost at a boot, as their fence is until the agent runs.
	kernelMarker = "/run/sampler-on"
	novaFile     = "/etc/nova/nova.conf.d/90-cpu-pools.conf"
	root         = "/sys/fs/cgroup"
)

var (
	dedicated = regexp.MustCompile(`cpu_dedicated_set = (.*)`)
	allowed   = regexp.MustCompile(`Cpus_allowed_list:\t(.*)`)
)

func main() {
	// Pauses, and no ticker, leave the emulator time for the rest.
	for ; ; time.Sleep(500 * time.Millisecond) {
		if !exists(marker) {
			continue
		}
		before, polledBefore := list(novaFile, dedicated), pollThreads()
		threads := foreignThreads()
		// A CPU that changes sides during the sample proves nothing.
		forGuests := before.Intersection(list(novaFile, dedicated))
		if len(threads) > 0 && !forGuests.IsEmpty() {
			fmt.Println("sample")
		}
		checkPollThreads(polledBefore, threads)
		for name, cpus := range threads {
			if both := cpus.Intersection(forGuests); !both.IsEmpty() {
				fmt.Println("breach:", time.Now().Format(time.TimeOnly), name, "can run on", both)
			}
		}
	}
}

// pollThreads returns the CPUs of each, by its ID.
func pollThreads() map[string]cpuset.CPUSet {
	threads := map[string]cpuset.CPUSet{}
	pid, _ := os.ReadFile("/run/openvswitch/ovs-vswitchd.pid")
	tasks, _ := filepath.Glob("/proc/" + strings.TrimSpace(string(pid)) + "/task/*")
	for _, task := range tasks {
		// A new thread has the CPUs of its parent until it has pinned itself.
		name, _ := os.ReadFile(task + "/comm")
		if cpus := list(task+"/status", allowed); strings.HasPrefix(string(name), "pmd") && cpus.Size() == 1 {
			threads[filepath.Base(task)] = cpus
		}
	}
	return threads
}

// checkPollThreads goes by those that have lived through the whole sample.
func checkPollThreads(before, others map[string]cpuset.CPUSet) {
	for id, polled := range pollThreads() {
		if !before[id].Equals(polled) {
			continue
		}
		fmt.Println("sample of a poll thread")
		for name, cpus := range others {
			if polled.IsSubsetOf(cpus) && !strings.HasPrefix(name, id+" ") {
				fmt.Println("breach:", time.Now().Format(time.TimeOnly), name, "can run beside the poll thread on", polled)
			}
		}
	}
}

// foreignThreads returns all but the guests' own, and those that the kernel lets nobody move.
func foreignThreads() map[string]cpuset.CPUSet {
	threads := map[string]cpuset.CPUSet{}
	_ = filepath.WalkDir(root, func(dir string, e fs.DirEntry, err error) error {
		if err != nil || !e.IsDir() || dir == root && !exists(kernelMarker) {
			return nil
		}
		if strings.HasPrefix(e.Name(), "machine-qemu") {
			return fs.SkipDir
		}
		ids, _ := os.ReadFile(dir + "/cgroup.threads")
		for id := range strings.FieldsSeq(string(ids)) {
			if dir == root && isBound(id) {
				continue
			}
			threads[id+" in "+dir] = list("/proc/"+id+"/status", allowed)
		}
		return nil
	})
	return threads
}

func isBound(id string) bool {
	const noSetAffinity = 1 << 26
	stat, _ := os.ReadFile("/proc/" + id + "/stat")
	fields := strings.Fields(string(stat[strings.LastIndex(string(stat), ")")+1:]))
	if len(fields) < 7 {
		return true
	}
	flags, _ := strconv.Atoi(fields[6])
	return flags&noSetAffinity != 0
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

func list(file string, line *regexp.Regexp) cpuset.CPUSet {
	data, _ := os.ReadFile(file)
	var cpus cpuset.CPUSet
	if match := line.FindSubmatch(data); match != nil {
		cpus, _ = cpuset.Parse(string(match[1]))
	}
	return cpus
}
