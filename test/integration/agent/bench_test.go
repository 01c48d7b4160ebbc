//go:build integration

package agent

import (
	"fmt"
	"io/fs"
	"math/big"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/bench"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/controlplane"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/process"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

func BenchmarkApplyWithNothingToChange(b *testing.B) {
	h, flags := settledNode(b, controlplane.Options{})
	h.Write("/config.j2", kubeletcfg.Header+`systemReserved:
  cpu: "{{ (ansible_local.cpu_allocation.values() | map(attribute='set') | flatten | length) - (ansible_local.cpu_allocation.caas_default.set | length) }}"
  memory: "`+reservedMemory+`"
`)
	h.Write("/playbook.yaml", fmt.Sprintf(`- hosts: localhost
  gather_facts: false
  tasks:
  - setup: {fact_path: %q, gather_subset: "!all,!min,local"}
  - template: {src: config.j2, dest: %q}
`, h.Path(filepath.Dir(config.DefaultFacts)), h.Path(fakenode.KubeletConfig)))
	program, ansible := binary(b), tools.Path(b, "ansible-playbook")
	for b.Loop() {
		times := bench.Medians(11,
			func() { bench.Run(b, exec.Command(program, append([]string{"apply"}, flags...)...)) },
			func() { bench.Run(b, exec.Command(ansible, h.Path("/playbook.yaml"))) })
		if got := h.Read(fakenode.KubeletConfig); got != reserved {
			b.Fatalf("the two do not write the same file:\n%s", got)
		}
		ratio := bench.Ratio(times[1], times[0])
		bench.Row(b, "`apply` with nothing to change", fmt.Sprintf("%s, %.0f× quicker", bench.Millis(times[0]), ratio),
			"ansible-playbook: "+bench.Millis(times[1]), "60× quicker", ratio >= 60)
	}
}

// largeHost also has the masks and the cpuinfo that lscpu reads. It has no
// caches, which would cost only lscpu time.
func largeHost(b *testing.B, cpus int) fakenode.Host {
	m := fakenode.Machine{Sockets: cpus / 256, NodesPerSocket: 2, CoresPerNode: 64, Threads: 2}
	h := fakenode.NewHost(b, m)
	masks := map[string]string{}
	for name, file := range m.Sysfs() {
		list := string(file.Data)
		if masks[list] == "" {
			set, _ := cpupool.ParseList(list)
			bits := new(big.Int)
			for _, cpu := range set.List() {
				bits.SetBit(bits, cpu, 1)
			}
			masks[list] = strings.Join(regexp.MustCompile(".{8}").FindAllString(fmt.Sprintf("%0*x", cpus/4, bits), -1), ",") + "\n"
		}
		if mask := strings.NewReplacer("_list", "", "cpulist", "cpumap").Replace(name); mask != name {
			h.Write(mask, masks[list])
		}
	}
	var cpuinfo strings.Builder
	for cpu := range cpus {
		fmt.Fprintf(&cpuinfo, "processor\t: %d\nvendor_id\t: GenuineIntel\nmodel name\t: Generated\n\n", cpu)
	}
	h.Write("/proc/cpuinfo", cpuinfo.String())
	h.Write("/sys/devices/system/cpu/possible", fmt.Sprintf("0-%d\n", cpus-1))
	h.Write("/sys/devices/system/cpu/kernel_max", fmt.Sprintln(cpus-1))
	h.Write(fakenode.KubeletConfig, kubeletcfg.Header)
	turnAllOn(h, m, cpus)
	h.Write(config.DefaultFacts, fmt.Sprintf(`{"platform": "0,%d", "default": "1-63,%d-%d", "vm": "64-%d,%d-%d"}`,
		cpus/2, cpus/2+1, cpus/2+63, cpus/2-1, cpus/2+64, cpus-1))
	return h
}

func BenchmarkPlanOnLargeMachines(b *testing.B) {
	program, large, largest := binary(b), largeHost(b, 1024), largeHost(b, 8192)
	if out, err := exec.Command("lscpu", "--sysroot", large.Root, "-e").Output(); err != nil || strings.Count(string(out), "\n") != 1025 {
		b.Fatalf("lscpu does not see the machine: %v\n%.500s", err, out)
	}
	for b.Loop() {
		times := bench.Medians(21,
			func() { bench.Run(b, exec.Command(program, "plan", "--host-root", large.Root)) },
			func() { bench.Run(b, exec.Command("lscpu", "--sysroot", large.Root, "-e")) },
			func() { bench.Run(b, exec.Command(program, "plan", "--host-root", largest.Root)) })
		ratio := bench.Ratio(times[0], times[1])
		bench.Row(b, "`plan` on 1,024 CPUs", fmt.Sprintf("%s, %.2f×", bench.Millis(times[0]), ratio), "`lscpu -e`: "+bench.Millis(times[1]), "at most 0.45×", ratio <= 0.45)
		ratio = bench.Ratio(times[2], times[0])
		bench.Row(b, "`plan` on 8,192 CPUs", fmt.Sprintf("%s, %.1f×", bench.Millis(times[2]), ratio), "itself on 1,024", "at most 10×", ratio <= 10)
	}
}

func scraped(b *testing.B, address, series string) float64 {
	_, rest, _ := strings.Cut(get("http://"+address+"/metrics"), "\n"+series+" ")
	line, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(line, 64)
	if err != nil {
		b.Fatalf("%s has no %s", address, series)
	}
	return value
}

// stamps returns the modification time of every file and directory.
func stamps(root string) map[string]time.Time {
	all := map[string]time.Time{}
	_ = filepath.Walk(root, func(name string, info fs.FileInfo, err error) error {
		if err == nil {
			all[name] = info.ModTime()
		}
		return nil
	})
	return all
}

func BenchmarkIdleDaemon(b *testing.B) {
	const length, scrapeInterval = 10 * time.Minute, 15 * time.Second
	policy, auditLog := filepath.Join(b.TempDir(), "policy.yaml"), filepath.Join(b.TempDir(), "audit.log")
	if err := os.WriteFile(policy, []byte(`{"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"],
		"rules": [{"level": "Metadata", "users": ["system:node:n1"], "verbs": ["create", "update", "patch", "delete"]}]}`), 0o600); err != nil {
		b.Fatal(err)
	}
	apiWrites := func() int { log, _ := os.ReadFile(auditLog); return strings.Count(string(log), "\n") }
	h, flags := settledNode(b, controlplane.Options{APIServerFlags: []string{"--audit-policy-file=" + policy, "--audit-log-path=" + auditLog}})
	ours, theirs := fmt.Sprint("127.0.0.1:", process.FreePort(b)), fmt.Sprint("127.0.0.1:", process.FreePort(b))
	process.Start(b, binary(b), append([]string{"run", "--listen", ours}, flags...)...)
	process.Start(b, tools.Path(b, "prometheus-node-exporter"), "--web.listen-address", theirs)
	eventually(b, func() string {
		if answer := get("http://" + ours + "/readyz"); !strings.HasPrefix(answer, "200") {
			return answer
		}
		return ""
	})
	time.Sleep(5 * time.Second)
	if apiWrites() == 0 {
		b.Fatal("the audit log does not show the agent's first writes")
	}

	for b.Loop() {
		cpu, writes, files := scraped(b, ours, "process_cpu_seconds_total"), apiWrites(), stamps(h.Root)
		var agent, exporter float64
		for range length / scrapeInterval {
			time.Sleep(scrapeInterval)
			agent = max(agent, scraped(b, ours, "process_resident_memory_bytes")/1e6)
			exporter = max(exporter, scraped(b, theirs, "process_resident_memory_bytes")/1e6)
		}
		share := 100 * (scraped(b, ours, "process_cpu_seconds_total") - cpu) / length.Seconds()
		writes, written := apiWrites()-writes, 0
		for name, stamp := range stamps(h.Root) {
			if !stamp.Equal(files[name]) {
				written++
			}
		}
		bench.Row(b, "idle daemon's resident memory", fmt.Sprintf("%.1f MB, %.2f×", agent, agent/exporter),
			fmt.Sprintf("node_exporter: %.1f MB", exporter), "at most 1.0×", agent <= exporter)
		bench.Row(b, "idle daemon, 10 minutes", fmt.Sprintf("%d API writes, %d file writes, %.3f%% of a CPU", writes, written, share),
			"", "0, 0, under 0.05%", writes+written == 0 && share < 0.05)
	}
}
