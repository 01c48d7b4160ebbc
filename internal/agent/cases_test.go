package agent_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/systemd"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

const fatal = "kube-reserved=" + fakenode.FatalKubeReserved

func TestApply(t *testing.T) {
	run(t, "restarts once, publishes, and is then idle", func(t *testing.T, r *rig) {
		r.mustApply()
		r.wantFile(mainFile, applied)
		r.wantRunning("6")
		r.wantState(nodeapi.Applied)
		r.wantAnnotation(nodeapi.ReservationAnnotation, `{"total":"16","kubeReserved":"1","defaultPool":"6","systemReserved":"9"}`)
		files, patches := fmt.Sprint(r.Files("/")), r.cluster.Patches
		r.mustApply()
		r.wantStarts(1)
		if fmt.Sprint(r.Files("/")) != files || r.cluster.Patches != patches || !slices.Equal(r.cluster.Events, []string{"Applied"}) {
			t.Errorf("a second apply wrote something; events: %v", r.cluster.Events)
		}
	})
	run(t, "uses a drop-in where it can", func(_ *testing.T, r *rig) {
		r.mustApply()
		r.wantFile(mainFile, original)
		r.wantFile(ourDropIn, "# Written by kubelet-cpu-agent from the node's CPU pools.\n"+kubeletcfg.Header+"systemReserved:\n  cpu: \"9\"\n")
		r.wantRunning("6")
	}, "--config-dir="+dropInDir)
	run(t, "edits in place on 1.28, and moves to a drop-in after an upgrade", func(_ *testing.T, r *rig) {
		r.mustApply("kubelet-version=1.28")
		r.wantFile(mainFile, applied)
		r.Write(config.DefaultFacts, poolsWider)
		r.mustApply()
		r.wantFile(mainFile, original)
		r.wantRunning("8")
	}, "--config-dir="+dropInDir)
	run(t, "an equal value means no write and no restart", func(_ *testing.T, r *rig) {
		r.restartWith(original + "systemReserved: {cpu: 9000m}\n")
		r.mustApply()
		r.wantFile(mainFile, original+"systemReserved: {cpu: 9000m}\n")
		r.wantStarts(1)
	})
	run(t, "a right file that kubelet does not run with means a restart", func(_ *testing.T, r *rig) {
		r.Write(mainFile, applied)
		r.refuse("pending-edits", []string{"cannot tell how"})
		r.mustApply("override=pending-edits")
		r.wantRunning("6")
	})
	run(t, "restart never writes, and publishes no pools until kubelet has them", func(_ *testing.T, r *rig) {
		r.wantFinding(r.mustApply("restart=never"), "restart-due")
		r.wantFile(mainFile, applied)
		r.wantStarts(0)
		r.wantState(nodeapi.Pending)
		r.wantAnnotation(nodeapi.PoolsAnnotation, "")
		r.cutAPI()
		r.wantFinding(r.agent("restart=never").Plan(r.t.Context()), "restart-due")
	})
	run(t, "with pods-unknown overridden, a lost API server delays only the publishing", func(_ *testing.T, r *rig) {
		r.mustApply()
		r.Write(config.DefaultFacts, poolsWider)
		r.cutAPI()
		r.refuse("pods-unknown", []string{"connection refused"})
		r.wantFinding(r.mustApply("override=pods-unknown"), "publish-failed")
		r.wantRunning("8")
		r.cluster.Before = nil
		r.mustApply()
		r.wantAnnotation(nodeapi.ReservationAnnotation, `{"total":"16","kubeReserved":"1","defaultPool":"8","systemReserved":"7"}`)
		r.wantStarts(2)
	})
	run(t, "observing changes only the status", func(t *testing.T, r *rig) {
		files := fmt.Sprint(r.Files("/"))
		result := r.mustApply("observe=true")
		r.wantState(nodeapi.Observing)
		if want := "would restart kubelet, taking allocatable CPU from 15 to 6, and write " + mainFile; result.Status.Reason != want {
			t.Errorf("the reason is %q", result.Status.Reason)
		}
		if node := r.cluster.Object; fmt.Sprint(r.Files("/")) != files || len(node.Annotations)+len(node.Labels)+len(r.cluster.Events) != 1 {
			t.Errorf("more was changed: %v", node.ObjectMeta)
		}
	})
}

func TestWhatWouldOverrideUs(t *testing.T) {
	run(t, "the static policy, under count", func(_ *testing.T, r *rig) {
		r.restartWith(original + "cpuManagerPolicy: static\n")
		r.refuse("static-policy", []string{mainFile, "reserve cpuset"}, "reserve=count")
	})
	run(t, "someone's reservedSystemCPUs, under count", func(_ *testing.T, r *rig) {
		r.restartWith(original + "reservedSystemCPUs: \"0,8\"\n")
		r.refuse("reserved-cpus-set", []string{mainFile, "allocatable would be 14"})
	})
	run(t, "a flag", func(_ *testing.T, r *rig) {
		r.refuse("flag-overrides", []string{"--system-reserved, set in /etc/default/kubelet"})
	}, "--system-reserved=memory=2Gi")
	run(t, "a flag that the restart would bring", func(_ *testing.T, r *rig) {
		r.Write("/etc/default/kubelet", "FLAGS=--kubeconfig=/etc/kubernetes/kubelet.conf --config "+mainFile+" --v=2\n")
		r.must(r.agent().Plan(r.t.Context()))
		r.Write("/etc/default/kubelet", "FLAGS=--config "+mainFile+" --system_reserved memory=2Gi\n")
		r.refuse("flags-changed", []string{"--system-reserved, set in /etc/default/kubelet"})
	})
	for name, c := range map[string]struct{ file, text, code string }{
		"a later drop-in":            {"99-site.conf", kubeletcfg.Header + "systemReserved: {cpu: \"1\"}\n", "drop-in-overrides"},
		"one in a subdirectory":      {"backup/00.conf", kubeletcfg.Header + "SystemReserved: {cpu: \"1\"}\n", "drop-in-overrides"},
		"an empty drop-in":           {".swap.conf", "", "drop-in-invalid"},
		"a drop-in without a kind":   {"10-site.conf", "maxPods: 200\n", "drop-in-invalid"},
		"a drop-in with a key twice": {"10-site.conf", kubeletcfg.Header + "maxPods: 1\nmaxPods: 2\n", "drop-in-invalid"},
	} {
		run(t, name, func(_ *testing.T, r *rig) {
			r.Write(dropInDir+"/"+c.file, c.text)
			r.refuse(c.code, []string{dropInDir + "/" + c.file})
		}, "--config-dir="+dropInDir)
	}
	run(t, "but never the agent's own helper files", func(t *testing.T, r *rig) {
		r.mustApply()
		r.Write(config.DefaultFacts, poolsWider)
		r.fault = func(string, string) error {
			for name := range r.Files(dropInDir) {
				if name != ourDropIn && strings.HasSuffix(name, ".conf") {
					t.Errorf("kubelet would read %s", name)
				}
			}
			return nil
		}
		r.mustApply()
	}, "--config-dir="+dropInDir)
}

func TestWhatARestartWouldBreak(t *testing.T) {
	run(t, "pods that no longer fit", func(t *testing.T, r *rig) {
		for i := range 5 {
			r.addPod(fmt.Sprint("web-", i), "2")
		}
		r.addPod("done", "4").Status.Phase = corev1.PodSucceeded
		r.refuse("pods-do-not-fit", []string{"pods request 10 CPUs and only 6", "would fail ns/web-3 (2), ns/web-4 (2);", "ns/web-0"})
		r.refuse("pods-do-not-fit", nil, "override=pods-unknown")
		r.wantState(nodeapi.Blocked)
		r.cluster.PodList = r.cluster.PodList[2:]
		r.systemd.Before = func(_ context.Context, call string) error {
			if call == "restart" && !r.cluster.Object.Spec.Unschedulable {
				t.Error("the Node is not cordoned during the shrink")
			}
			return nil
		}
		r.mustApply()
		if r.cluster.Object.Spec.Unschedulable || !slices.Equal(r.cluster.Events, []string{"Refused", "Applied"}) {
			t.Errorf("unschedulable: %t, events: %v", r.cluster.Object.Spec.Unschedulable, r.cluster.Events)
		}
	})
	run(t, "a pod that slips in before the cordon", func(t *testing.T, r *rig) {
		r.cluster.Before = func(call string) error {
			if call == "patch" && r.cluster.PodList == nil {
				r.addPod("late", "7")
			}
			return nil
		}
		r.wantFinding(r.apply(), "pods-do-not-fit", "ns/late")
		if r.wantStarts(0); r.cluster.Object.Spec.Unschedulable {
			t.Error("the Node is left cordoned")
		}
	})
	run(t, "someone else's cordon stays", func(t *testing.T, r *rig) {
		r.cluster.Object.Spec.Unschedulable = true
		if r.mustApply(); !r.cluster.Object.Spec.Unschedulable {
			t.Error("the cordon was lifted")
		}
	})
	for name, shape := range map[string]func(*corev1.PodSpec){
		"an init container": func(s *corev1.PodSpec) { s.InitContainers = []corev1.Container{{Resources: requests("7")}} },
		"a sidecar": func(s *corev1.PodSpec) {
			s.InitContainers = []corev1.Container{{Resources: requests("3"), RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}}
		},
		"overhead":            func(s *corev1.PodSpec) { s.Overhead = requests("3").Requests },
		"a pod-level request": func(s *corev1.PodSpec) { s.Resources = new(requests("7")) },
	} {
		run(t, name+" counts", func(_ *testing.T, r *rig) {
			shape(&r.addPod("p", "4").Spec)
			r.refuse("pods-do-not-fit", []string{"ns/p (7)"})
		})
	}
	run(t, "a static pod counts once, with or without its mirror", func(_ *testing.T, r *rig) {
		r.restartWith(original + "staticPodPath: /manifests\n")
		r.Write("/manifests/etcd.yaml", "kind: Pod\nmetadata: {name: etcd, namespace: ns}\nspec: {containers: [{resources: {limits: {cpu: 4}}}]}\n")
		r.addPod("web", "3")
		r.refuse("pods-do-not-fit", []string{"pods request 7 CPUs", "ns/etcd (4)"})
		r.addPod("etcd-r", "4").Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "hash"}
		r.refuse("pods-do-not-fit", []string{"pods request 7 CPUs"})
	})
	run(t, "so does one in JSON that is not also YAML", func(_ *testing.T, r *rig) {
		r.restartWith(original + "staticPodPath: /manifests\n")
		r.Write("/manifests/etcd.json", `{"kind": "Pod", "metadata": {"name": "etcd"}, "spec": {"containers": [{"image": "a\/b", "resources": {"limits": {"cpu": 7}}}]}}`)
		r.refuse("pods-do-not-fit", []string{"default/etcd (7)"})
	})
	run(t, "pods that cannot be listed", func(_ *testing.T, r *rig) {
		r.cutAPI()
		r.refuse("pods-unknown", []string{"connection refused"})
		r.wantFinding(r.mustApply("override=pods-unknown"), "pods-unknown", "(overridden)")
		r.wantRunning("6")
	})
	run(t, "a pod whose label is gone", func(_ *testing.T, r *rig) {
		r.addPod("picky", "1").Spec.NodeSelector = map[string]string{"rack": "1"}
		r.refuse("pod-selector-stale", []string{"ns/picky"})
	})
	run(t, "so a pool label stays while a pod needs it", func(t *testing.T, r *rig) {
		label := nodeapi.PoolLabel("vm")
		r.mustApply()
		r.addPod("nova", "1").Spec.NodeSelector = map[string]string{label: "true"}
		r.Write(config.DefaultFacts, `{"platform": "0,8", "default": "1-7,9-15"}`)
		r.wantFinding(r.mustApply(), "label-kept", label, "ns/nova")
		r.cluster.PodList = nil
		if r.mustApply(); r.cluster.Object.Labels[label] != "" {
			t.Error("the label outlived the pod")
		}
	})
	run(t, "a binary that was replaced", func(_ *testing.T, r *rig) {
		r.Write("/usr/bin/kubelet", "new")
		r.Symlink("/usr/bin/kubelet (deleted)", "/proc/101/exe")
		r.refuse("binary-replaced", []string{"/usr/bin/kubelet"})
	})
	run(t, "a gate that this version rejects", func(_ *testing.T, r *rig) {
		r.Write(mainFile, original+"featureGates: {DevicePlugins: true}\n")
		r.refuse("config-rejected", []string{mainFile, "DevicePlugins"})
	})
	run(t, "a config file that is gone", func(_ *testing.T, r *rig) {
		r.Remove(mainFile)
		r.refuse("config-missing", []string{mainFile})
	})
	for _, name := range []string{"rke2-agent.service", "k3s.service"} {
		run(t, name+" holds more than kubelet", func(_ *testing.T, r *rig) {
			r.Remove("/etc/systemd/system/kubelet.service")
			r.systemd = fakenode.NewSystemd(r.Host, name)
			r.systemd.Report = r.cluster.Report
			r.systemd.StartKubelet()
			r.refuse("shared-unit", []string{"kubeletUnit: " + name})
			r.mustApply("kubelet-unit=" + name)
			r.wantRunning("6")
		})
	}
}

func TestRollback(t *testing.T) {
	run(t, "resets the start limit, and does not try again unasked", func(t *testing.T, r *rig) {
		r.wantFinding(r.apply(fatal), "rolled-back", "kubelet exited")
		r.wantFile(mainFile, original)
		r.wantRunning("15")
		r.wantState(nodeapi.RolledBack)
		r.refuse("rolled-back", nil, fatal)
		r.wantStarts(2)
		r.agent(fatal).Apply(t.Context(), true)
		r.wantStarts(4)
		r.cluster.Object.Annotations[nodeapi.RetryAnnotation] = "1"
		r.apply(fatal)
		r.apply(fatal)
		r.wantStarts(6)
		r.mustApply()
		r.wantRunning("6")
		if want := []string{"RolledBack", "RolledBack", "RolledBack", "Applied"}; !slices.Equal(r.cluster.Events, want) {
			t.Errorf("events: %v", r.cluster.Events)
		}
	})
	run(t, "stops if the old config fails too", func(_ *testing.T, r *rig) {
		r.systemd.DiesOf = func(*kubeletcfg.Config) bool { return true }
		r.wantFinding(r.apply(), "rollback-failed", "The previous config is restored, but kubelet does not start with it")
		r.wantFile(mainFile, original)
		r.refuse("rollback-failed", nil)
		r.wantStarts(2)
	})
	run(t, "a wrong allocatable is a failure", func(_ *testing.T, r *rig) {
		r.systemd.Report = func(s fakenode.Status) { s.Allocatable = 15000; r.cluster.Report(s) }
		r.wantFinding(r.apply(), "rolled-back", "allocatable CPU is 15 and not 6")
	})
	run(t, "and one read of the Node that fails does not hide that", func(_ *testing.T, r *rig) {
		r.systemd.Report = func(s fakenode.Status) {
			s.Allocatable = 15000
			r.cluster.Report(s)
			r.onCall("get", once(fakenode.TooManyRequests()))
		}
		r.wantFinding(r.apply(), "rolled-back", "allocatable CPU is 15 and not 6")
	})
	run(t, "nor does an outage that begins later", func(_ *testing.T, r *rig) {
		r.systemd.Report = func(s fakenode.Status) { s.Allocatable = 15000; r.cluster.Report(s) }
		time.AfterFunc(10*time.Second, r.cutAPI)
		r.wantFinding(r.apply("verify-timeout=20s"), "rolled-back", "allocatable CPU is 15 and not 6")
	})
	run(t, "in an outage, a kubelet that started on someone else's file verifies nothing", func(_ *testing.T, r *rig) {
		r.onRestart(func() error { r.cutAPI(); r.Write(mainFile, original); return nil })
		r.wantFinding(r.apply(fatal), "rolled-back", "someone changed kubelet's files during its restart")
		r.wantFile(mainFile, original)
	})
	run(t, "so is a kubelet that dies after it has reported", func(_ *testing.T, r *rig) {
		r.systemd.DiesAfter = 4 * time.Second
		r.wantFinding(r.apply(fatal, "settle=10s"), "rolled-back", "kubelet exited")
		r.wantRunning("15")
	})
	run(t, "so is a job that hangs", func(_ *testing.T, r *rig) {
		r.systemd.Before = func(ctx context.Context, call string) error {
			if call != "restart" {
				return nil
			}
			r.systemd.Before = nil
			<-ctx.Done()
			return systemd.ErrHung
		}
		r.wantFinding(r.apply(), "rolled-back", "did not end in time")
		r.wantFile(mainFile, original)
	})
	run(t, "a kubelet that was failing before is not blamed on us", func(_ *testing.T, r *rig) {
		r.health = errDown
		r.wantFinding(r.apply(), "kubelet-unhealthy")
		r.wantFile(mainFile, original)
		r.health = nil
		r.mustApply()
	})
	run(t, "a stopped kubelet stays stopped", func(_ *testing.T, r *rig) {
		r.systemd.StopKubelet()
		r.mustApply()
		r.wantFile(mainFile, applied)
		r.wantStarts(0)
	})
	run(t, "also if someone stops it during the change", func(_ *testing.T, r *rig) {
		r.systemd.Before = func(context.Context, string) error {
			if r.systemd.Starts == 1 {
				r.systemd.StopKubelet()
			}
			return nil
		}
		r.wantFinding(r.apply(), "rolled-back", "it stays stopped")
		r.wantFile(mainFile, original)
		r.wantStarts(1)
	})
	denied := errors.New("access denied")
	for call, code := range map[string]string{"status": "bus-unavailable", "reset-failed": "bus-denied", "launch": "guard-failed", "restart": "restart-failed"} {
		run(t, "the bus refuses "+call, func(_ *testing.T, r *rig) {
			r.systemd.Before = func(_ context.Context, name string) error {
				if name == call {
					return denied
				}
				return nil
			}
			r.wantFinding(r.apply(), code, "access denied")
			r.wantFile(mainFile, original)
			r.wantStarts(0)
			r.systemd.Before = nil
			r.mustApply()
		})
	}
}

func TestOtherTools(t *testing.T) {
	const theirs = kubeletcfg.Header + "kubeReserved:\n  cpu: \"1\"\nmaxPods: 200\n"
	const both = theirs + "systemReserved:\n  cpu: \"9\"\n"
	run(t, "kubeadm's key survives a repair, a rollback and a revert", func(t *testing.T, r *rig) {
		r.mustApply()
		r.Write(mainFile, theirs)
		r.mustApply()
		r.wantFile(mainFile, both)
		r.wantStarts(1)
		r.wantFinding(r.apply(fatal, "override=pending-edits"), "rolled-back")
		r.wantFile(mainFile, both)
		r.must(r.agent().Revert(t.Context()))
		r.wantFile(mainFile, theirs)
	})
	run(t, "an edit during the change survives its rollback", func(_ *testing.T, r *rig) {
		r.systemd.Before = func(_ context.Context, call string) error {
			if call == "restart" && r.systemd.Starts == 0 {
				r.Write(mainFile, r.Read(mainFile)+"maxPods: 200\n")
			}
			return nil
		}
		r.wantFinding(r.apply(fatal), "rolled-back")
		r.wantFile(mainFile, original+"maxPods: 200\n")
	})
	run(t, "an edit between plan and write is not overwritten", func(_ *testing.T, r *rig) {
		r.fault = func(step, name string) error {
			if step == "write" && name == mainFile {
				r.Write(mainFile, theirs)
			}
			return nil
		}
		r.wantFinding(r.apply(), "edit-conflict", mainFile)
		r.wantFile(mainFile, theirs)
		r.wantStarts(0)
	})
	run(t, "even one that sets the agent's own value", func(_ *testing.T, r *rig) {
		r.fault = func(step, name string) error {
			if step == "write" && name == mainFile {
				r.Write(mainFile, both)
			}
			return nil
		}
		r.wantFinding(r.apply(), "edit-conflict")
		r.wantFile(mainFile, both)
	})
	run(t, "a fight is reported and not joined", func(_ *testing.T, r *rig) {
		for range 4 {
			r.mustApply()
			r.Write(mainFile, theirs)
		}
		r.refuse("fight", []string{mainFile})
		time.Sleep(time.Hour)
		r.mustApply()
		r.wantFile(mainFile, both)
	})
	run(t, "restarts are limited", func(_ *testing.T, r *rig) {
		for i := range 6 {
			r.mustApply(fmt.Sprintf("kube-reserved=%d", i))
		}
		r.refuse("restart-limit", []string{"6 times", "Wait until 01:00 UTC"}, "kube-reserved=7")
		time.Sleep(time.Hour)
		r.mustApply("kube-reserved=7")
	})
}

func TestRevertAndPause(t *testing.T) {
	for name, flags := range map[string][]string{"in place": nil, "drop-in": {"--config-dir=" + dropInDir}} {
		run(t, "revert leaves no trace: "+name, func(t *testing.T, r *rig) {
			before := fmt.Sprint(r.Files("/etc", "/var"))
			r.mustApply("kube-reserved=2")
			r.mustApply("reserve=strict", "nova=true", "nova-config=/etc/nova/nova.conf.d/cpu.conf")
			r.must(r.agent().Revert(t.Context()))
			r.wantRunning("15")
			if after := fmt.Sprint(r.Files("/etc", "/var")); after != before {
				t.Errorf("before: %s\nafter: %s", before, after)
			}
			if node := r.cluster.Object; len(node.Annotations)+len(node.Labels) > 0 {
				t.Errorf("the Node still has %v and %v", node.Annotations, node.Labels)
			}
			r.must(r.agent().Revert(t.Context()))
			r.wantStarts(3)
		}, flags...)
	}
	run(t, "revert keeps a later value of the agent's own key", func(t *testing.T, r *rig) {
		r.mustApply()
		r.Write(mainFile, original+"systemReserved:\n  cpu: \"3\"\n")
		r.must(r.agent().Revert(t.Context()))
		r.wantFile(mainFile, original+"systemReserved:\n  cpu: \"3\"\n")
	})
	run(t, "revert passes the gates too", func(t *testing.T, r *rig) {
		r.restartWith(original + "systemReserved: {cpu: \"13\"}\n")
		r.mustApply()
		r.addPod("web", "4")
		r.wantFinding(r.agent().Revert(t.Context()), "pods-do-not-fit", "ns/web")
		r.wantRunning("6")
	})
	run(t, "a pause file", func(_ *testing.T, r *rig) {
		r.Write(config.PauseFile, "")
		r.refuse("paused", []string{config.PauseFile})
		r.wantState(nodeapi.Paused)
	})
	run(t, "a pause annotation lasts through an outage", func(_ *testing.T, r *rig) {
		r.mustApply()
		r.Write(config.DefaultFacts, poolsWider)
		r.cluster.Object.Annotations[nodeapi.PauseAnnotation] = ""
		r.refuse("paused", []string{nodeapi.PauseAnnotation})
		r.cutAPI()
		r.refuse("paused", nil)
		r.cluster.Before, r.cluster.Object.Annotations[nodeapi.PauseAnnotation] = nil, "false"
		r.mustApply()
	})
}

func TestSources(t *testing.T) {
	run(t, "a fact that is half written or deleted changes nothing", func(_ *testing.T, r *rig) {
		r.mustApply()
		for cut := range len(poolsWider) {
			r.Write(config.DefaultFacts, poolsWider[:cut])
			r.refuse("facts-invalid", []string{config.DefaultFacts})
		}
		r.Remove(config.DefaultFacts)
		r.refuse("source-lost", []string{config.DefaultFacts})
	})
	run(t, "a config that is deleted is no reason to use the fact", func(_ *testing.T, r *rig) {
		r.Write(config.DefaultPath, ownPools+"{platform: {cores: 1}}\n")
		r.mustApply()
		r.wantRunning("14")
		r.Remove(config.DefaultPath)
		r.refuse("source-lost", []string{config.DefaultPath})
	})
	run(t, "a guess lowers no reservation unless it is asked for", func(_ *testing.T, r *rig) {
		r.restartWith(applied)
		r.Remove(config.DefaultFacts)
		r.wantFinding(r.mustApply(), "pools-adopted")
		r.wantRunning("6")
		r.mustApply("facts=sysfs")
		r.wantRunning("14")
	})
	run(t, "labels choose the profile", func(_ *testing.T, r *rig) {
		r.Write(config.DefaultPath, `profiles:
  a: {nodeLabels: {a: "1"}, pools: {platform: {cores: 1}, vm: {percent: 50}}}
  b: {nodeLabels: {b: "1"}, pools: {platform: {cores: 2}}}`)
		r.cutAPI()
		r.refuse("profile-unknown", nil)
		r.cluster.Before, r.cluster.Object.Labels["a"] = nil, "1"
		r.mustApply()
		r.wantAnnotation(nodeapi.PoolsAnnotation,
			`{"default":{"role":"default","cpus":"1-3,9-11"},"platform":{"role":"platform","cpus":"0,8"},"vm":{"role":"vm","cpus":"4-7,12-15"}}`)
		r.cluster.Object.Labels["b"] = "1"
		r.refuse("several-profiles", []string{`"a" "b"`})
		r.cutAPI()
		r.mustApply()
		r.wantStarts(1)
	})
}

func TestHotplug(t *testing.T) {
	for name, settings := range map[string]string{"listed": "{}", "by intent": "pools: {platform: {cores: 1}, vm: {cores: 4}}"} {
		run(t, "vm CPUs come and go without a restart: "+name, func(_ *testing.T, r *rig) {
			r.Write(config.DefaultPath, settings)
			r.mustApply()
			for online, reserved := range map[string]string{"0-6,8-14": "7", "0-3,8-11": "1", "0-15": "9"} {
				r.SetOnline(online)
				r.mustApply()
				r.wantFile(mainFile, original+"systemReserved:\n  cpu: \""+reserved+"\"\n")
			}
			r.wantStarts(1)
		})
	}
	run(t, "a default CPU that goes needs a restart, though the file stays", func(_ *testing.T, r *rig) {
		r.mustApply()
		r.SetOnline("0-10,12-15")
		r.mustApply()
		r.wantFile(mainFile, applied)
		r.wantRunning("5")
	})
	for _, mode := range []string{"reserve=cpuset", "reserve=strict"} {
		run(t, mode, func(t *testing.T, r *rig) {
			r.SetOnline("0-14")
			r.refuse("reserved-cpu-offline", []string{"15"}, mode)
			r.SetOnline("0-15")
			r.mustApply(mode)
			r.SetOnline("0-14")
			r.wantFinding(r.mustApply(mode), "reserved-cpu-offline")
			if r.wantStarts(1); !strings.Contains(r.Read(mainFile), `reservedSystemCPUs: "0,4-8,12-14"`) {
				t.Errorf("the file was not repaired:\n%s", r.Read(mainFile))
			}
		})
	}
}
