// Sampler runs inside the lab's node. Ten times a second, while a marker file exists, it compares
// the CPUs of every thread of every pod with those that Nova is offered, and prints what it finds.
package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"k8s.io/utils/cpuset"
)

const (
	marker   = "/etc/sampler-on"
	novaFile = "/etc/nova/nova.conf.d/90-cpu-pools.conf"
)

var (
	dedicated = regexp.MustCompile(`cpu_dedicated_set = (.*)`)
	allowed   = regexp.MustCompile(`Cpus_allowed_list:\t(.*)`)
)

func main() {
	for range time.Tick(100 * time.Millisecond) {
		if _, err := os.Stat(marker); err != nil {
			continue
		}
		before := list(novaFile, dedicated)
		threads := podThreads()
		// A CPU that changes sides during the sample proves nothing.
		forGuests := before.Intersection(list(novaFile, dedicated))
		if len(threads) > 0 && !forGuests.IsEmpty() {
			fmt.Println("sample")
		}
		for name, cpus := range threads {
			if both := cpus.Intersection(forGuests); !both.IsEmpty() {
				fmt.Println("breach:", time.Now().Format(time.TimeOnly), name, "can run on", both)
			}
		}
	}
}

// podThreads does not rely on the agent's code, which is under test.
func podThreads() map[string]cpuset.CPUSet {
	threads := map[string]cpuset.CPUSet{}
	_ = filepath.WalkDir("/sys/fs/cgroup/kubepods.slice", func(dir string, e fs.DirEntry, err error) error {
		if err != nil || !e.IsDir() {
			return nil
		}
		ids, _ := os.ReadFile(dir + "/cgroup.threads")
		for id := range strings.FieldsSeq(string(ids)) {
			threads[id+" in "+dir] = list("/proc/"+id+"/status", allowed)
		}
		return nil
	})
	return threads
}

func list(file string, line *regexp.Regexp) cpuset.CPUSet {
	data, _ := os.ReadFile(file)
	var cpus cpuset.CPUSet
	if match := line.FindSubmatch(data); match != nil {
		cpus, _ = cpuset.Parse(string(match[1]))
	}
	return cpus
}
