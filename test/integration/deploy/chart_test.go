//go:build integration

package deploy_test

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

// objects holds manifests by "KIND/NAMESPACE/NAME".
type objects map[string]*unstructured.Unstructured

func parse(t *testing.T, manifests string) objects {
	t.Helper()
	found := objects{}
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests)); ; {
		o := &unstructured.Unstructured{}
		err := decoder.Decode(&o.Object)
		if errors.Is(err, io.EOF) {
			return found
		}
		if check(t, err); o.Object != nil {
			found[o.GetKind()+"/"+o.GetNamespace()+"/"+o.GetName()] = o
		}
	}
}

func kustomize(t *testing.T, dir string) objects {
	t.Helper()
	return parse(t, run(t, tools.Path(t, "kustomize"), "build", dir))
}

func template(t *testing.T, helm string, args ...string) (string, error) {
	t.Helper()
	return try(exec.Command(tools.Path(t, helm), append([]string{"template", "release", tools.Repo(t, "deploy/chart"), "-n", agent}, args...)...))
}

// withoutToolsMarks takes away what only tells which tool made an object.
func (all objects) withoutToolsMarks() objects {
	// Helm leaves the namespace to its user.
	delete(all, "Namespace//"+agent)
	delete(all, "ConfigMap/"+agent+"/"+controller+"-uninstall")
	for _, o := range all {
		unstructured.RemoveNestedField(o.Object, "metadata", "labels")
		unstructured.RemoveNestedField(o.Object, "metadata", "annotations", "helm.sh/resource-policy")
		if text, ok, _ := unstructured.NestedString(o.Object, "data", "config.yaml"); ok {
			data, _ := yaml.ToJSON([]byte(text))
			_ = unstructured.SetNestedField(o.Object, string(data), "data", "config.yaml")
		}
	}
	return all
}

func TestChartMatchesKustomize(t *testing.T) {
	overlay := func(components string) string {
		site := t.TempDir()
		check(t, os.CopyFS(filepath.Join(site, "deploy"), os.DirFS(tools.Repo(t, "deploy"))))
		write(t, site, "kustomization.yaml", "resources: [deploy/daemonset]\ncomponents: "+components)
		return site
	}
	const forNova = "\nconfigMapGenerator: [{name: nova, literals: [namespace=cloud, cloudSecret=admin]}]\n"
	const withController = "controller.enabled=true,controller.image=" + controller
	daemonset, nova := tools.Repo(t, "deploy/daemonset"), tools.Repo(t, "deploy/controller")

	for values, dirs := range map[string][]string{
		"agent.enabled=true":                          {daemonset},
		"agent.revert=true":                           {overlay("[deploy/daemonset/revert]")},
		withController:                                {daemonset, nova},
		withController + ",agent.enabled=false":       {nova},
		"nova.namespace=cloud":                        {overlay("[deploy/nova]" + forNova)},
		"nova.namespace=cloud,nova.cloudSecret=admin": {overlay("[deploy/nova, deploy/nova/unattended]" + forNova)},
		"monitoring.enabled=true":                     {daemonset, tools.Repo(t, "deploy/monitoring")},
	} {
		want := objects{}
		for _, dir := range dirs {
			maps.Copy(want, kustomize(t, dir).withoutToolsMarks())
		}
		for _, helm := range []string{"helm3", "helm4"} {
			got, err := template(t, helm, "--set", values)
			check(t, err)
			equal(t, helm+" with "+values+"; make manifests refreshes the copies", parse(t, got).withoutToolsMarks(), want)
		}
	}
}

func TestChartKeepsText(t *testing.T) {
	for _, config := range []string{
		read(t, tools.Repo(t, "examples/profiles.yaml")),
		read(t, tools.Repo(t, "examples/whole-file.yaml")),
		"---\n# {{ fail \"no\" }} é \t \nkubeletVersion: 1.30\npools: {z: 010, a: rest}\nkubelet: {worker: {x: null}}\n",
		"reserve: cpuset\r\nnova: true\r\n",
		"Kube_Reserved: ' 1.5 '\nRESERVE: CpuSet\nnova: 'Yes'\nmax-restarts-per-hour: '3'\nsettle:\nresync: 5 M\nstagger: 0s\nmemory: off\nlisten: off\nfence: Pods, irq\n" +
			"roles: {Guests: VM_Shared}\npools: {platform: {Cores: '2', per: Machine}, guests: {percent: 50%}, dpdk: [2, '3'], default: {cpus: Rest}}\n",
		"fence: []\noverride: []\nhugePages: {dpdk: [{size: 1Gi, perNode: 0}], default: {size: 2Mi, perNode: 1000000}}\nmemory: {platform: 10%, default: rest, vm: 0}\n",
	} {
		for _, helm := range []string{"helm3", "helm4"} {
			file := write(t, t.TempDir(), "config", config)
			out, err := template(t, helm, "--set-file", "agent.config="+file, "--set-file", "agent.proposed="+file, "--set", "agent.image=a: #b")
			check(t, err)
			all := parse(t, out)
			files, _, _ := unstructured.NestedStringMap(all["ConfigMap/"+agent+"/"+agent].Object, "data")
			equal(t, "the ConfigMap", files, map[string]string{"config.yaml": config + "observe: true\n", "proposed.yaml": config})
			contains(t, fmt.Sprint(all["DaemonSet/"+agent+"/"+agent]), "image:a: #b ")
		}
	}
}

func TestChartRefuses(t *testing.T) {
	for want, args := range map[string][]string{
		"observ":                     {"--set", "agent.observ=false"},
		"boolean":                    {"--set-string", "agent.observe=false"},
		"string":                     {"--set", "agent.config.reserve=cpuset"},
		"set agent.observe":          {"--set", "agent.config=observe: false"},
		"one YAML mapping":           {"--set", "agent.config=nova: true\n---\nreserve: cpuset"},
		"in block style":             {"--set-literal", `agent.config={"nova": true}`},
		"no key poolz":               {"--set-literal", "agent.config=poolz: 1"},
		"no key pools.vm.core;":      {"--set-literal", "agent.config=pools: {vm: {core: 1}}"},
		"pools cannot be a list":     {"--set-literal", "agent.config=pools: [default]"},
		"whole number of at least 1": {"--set-literal", "agent.config=pools: {vm: {cores: 0}}"},
		"reserve must be one of":     {"--set-literal", "agent.config=reserve: static"},
		"fence must be one of":       {"--set-literal", "agent.config=fence: [pod]"},
		"true or false":              {"--set-literal", "agent.config=nova: maybe"},
		"time with its unit":         {"--set-literal", "agent.config=settle: 10"},
		"a needs the key nodeLabels": {"--set-literal", "agent.config=profiles: {a: {pools: {default: rest}}}"},
		"allow CODE":                 {"--set-literal", "agent.config=override: [fight]"},
		"another novaNamespace":      {"--set-literal", "agent.config=novaNamespace: a", "--set", "nova.namespace=b"},
		"needs nova.namespace":       {"--set", "nova.cloudSecret=a"},
		"needs Kubernetes 1.30":      {"--kube-version", "1.29.4"},
	} {
		for _, helm := range []string{"helm3", "helm4"} {
			_, err := template(t, helm, args...)
			// The error's first line only repeats the command.
			_, message, _ := strings.Cut(fmt.Sprint(err), "exit status")
			contains(t, message, want)
		}
	}
	_, err := template(t, "helm4", "--kube-version", "1.29.4", "--set", "agent.admissionPolicy=false")
	check(t, err)
}

// testHelm follows docs/install.md, in a namespace of another name.
func (c cluster) testHelm(program string) func(*testing.T) {
	return func(t *testing.T) {
		namespace, chart := program, tools.Repo(t, "deploy/chart")
		helm := func(args ...string) string {
			return run(t, tools.Path(t, program), append(args, "-n", namespace, "--kubeconfig", c.AdminKubeconfig())...)
		}
		field := func(object, path string) string {
			return c.Kubectl(t, "", "-n", namespace, "get", object, "-o", "jsonpath={"+path+"}")
		}
		helm("lint", "--strict", chart, "--set", "controller.enabled=true")
		contains(t, helm("install", agent, chart, "--create-namespace", "--set", "controller.enabled=true"), "only observe")
		c.Kubectl(t, "", "-n", namespace, "patch", "secret", controller, "-p", `{"data": {"tls.crt": "a2VwdA=="}}`)

		helm("upgrade", agent, chart, "--reuse-values", "--set", "agent.observe=false")
		equal(t, "the config", field("configmap/"+agent, `.data.config\.yaml`), "observe: false\n")
		equal(t, "the DaemonSet's generation", field("daemonset/"+agent, ".metadata.generation"), "1")
		equal(t, "the controller's certificate", field("secret/"+controller, `.data.tls\.crt`), "a2VwdA==")

		helm("upgrade", agent, chart, "--reuse-values", "--set", "agent.revert=true")
		equal(t, "the containers", field("daemonset/"+agent, ".spec.template.spec['initContainers','containers'][*].name"), "agent reverted")

		helm("uninstall", agent)
		// This fails unless the uninstall has kept it.
		c.Kubectl(t, "", "delete", "crd", "novaworkloadpolicies.kubelet-cpu-agent.io")
	}
}

// With --reuse-values, Helm gives the templates the released chart's defaults in place of their own.
func TestChartTakesTheReleasedValues(t *testing.T) {
	const lacking = "nova=null,monitoring=null,agent.tolerations=null,controller.metricsFrom=null,controller.enabled=true"
	for _, helm := range []string{"helm3", "helm4"} {
		want, err := template(t, helm, "--set", "controller.enabled=true")
		check(t, err)
		got, err := template(t, helm, "--set", lacking)
		check(t, err)
		equal(t, "the manifests", got, want)
	}
}
