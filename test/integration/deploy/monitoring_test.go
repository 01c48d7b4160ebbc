//go:build integration

package deploy_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

type rule struct {
	Alert, Expr string
	Annotations struct {
		Runbook string `json:"runbook_url"`
	}
}

func monitoring(t *testing.T, file string) string { return tools.Repo(t, "deploy/monitoring", file) }

// load reads the first document of a YAML or JSON file.
func load[T any](t *testing.T, path string) (value T) {
	t.Helper()
	check(t, yaml.Unmarshal([]byte(read(t, path)), &value))
	return value
}

func rules(t *testing.T) (all []rule) {
	t.Helper()
	for _, group := range load[struct{ Groups []struct{ Rules []rule } }](t, monitoring(t, "alerts.yaml")).Groups {
		all = append(all, group.Rules...)
	}
	if len(all) == 0 {
		t.Fatal("alerts.yaml has no rules")
	}
	return all
}

func TestAlerts(t *testing.T) {
	promtool := tools.Path(t, "promtool")
	run(t, promtool, "check", "rules", monitoring(t, "alerts.yaml"))
	run(t, promtool, "test", "rules", monitoring(t, "alerts_test.yaml"))

	tests, runbook := read(t, monitoring(t, "alerts_test.yaml")), read(t, tools.Repo(t, "docs/troubleshooting.md"))
	for _, r := range rules(t) {
		contains(t, tests, "alertname: "+r.Alert+"\n")
		contains(t, runbook, "\n### "+r.Alert+"\n")
		equal(t, "the runbook", r.Annotations.Runbook, "https://github.com/kubelet-cpu-agent/kubelet-cpu-agent/blob/main/docs/troubleshooting.md#"+strings.ToLower(r.Alert))
	}
	equal(t, "prometheusrule.yaml; make manifests refreshes it",
		read(t, monitoring(t, "prometheusrule.yaml")), run(t, tools.Repo(t, "hack/prometheusrule.sh")))
}

// A series with a finding's code exists only during the trouble, so no scrape shows a renamed one.
func TestAlertsNameCodesThatExist(t *testing.T) {
	matchers := regexp.MustCompile(`code=~?"([^"]+)"`).FindAllStringSubmatch(read(t, monitoring(t, "alerts.yaml")), -1)
	if len(matchers) == 0 {
		t.Fatal("no alert selects a code")
	}
	named := map[string]bool{}
	for _, matcher := range matchers {
		for name := range strings.SplitSeq(matcher[1], "|") {
			if _, named[name] = code.Named(name); !named[name] {
				t.Errorf("no finding has the code %s", name)
			}
		}
	}
	for _, group := range code.Table {
		for _, c := range group.Codes {
			if (c.Shortfall && c != code.NovaRestartDue || c.Class == code.Undone) && !named[c.Name] {
				t.Errorf("no alert fires for %s", c.Name)
			}
		}
	}
}

func TestPodMonitorFindsBothPrograms(t *testing.T) {
	monitor := load[struct {
		Spec struct {
			JobLabel            string
			Selector            metav1.LabelSelector
			PodMetricsEndpoints []struct{ Port string }
		}
	}](t, monitoring(t, "podmonitor.yaml")).Spec
	selector, err := metav1.LabelSelectorAsSelector(&monitor.Selector)
	check(t, err)
	if kustomize(t, monitoring(t, ""))["PodMonitor/"+agent+"/"+agent] == nil {
		t.Error("the PodMonitor is not in the programs' namespace")
	}
	for job, file := range map[string]string{agent: "daemonset/daemonset.yaml", controller: "controller/deployment.yaml"} {
		pod := podTemplate(t, file)
		equal(t, job+" is selected", selector.Matches(labels.Set(pod.Labels)), true)
		equal(t, "the job", pod.Labels[monitor.JobLabel], job)
		equal(t, job+" has the port", slices.ContainsFunc(pod.Spec.Containers[0].Ports, func(p corev1.ContainerPort) bool {
			return p.Name == monitor.PodMetricsEndpoints[0].Port
		}), true)
	}
}

func podTemplate(t *testing.T, file string) corev1.PodTemplateSpec {
	t.Helper()
	return load[struct {
		Spec struct{ Template corev1.PodTemplateSpec }
	}](t, tools.Repo(t, "deploy", file)).Spec.Template
}
