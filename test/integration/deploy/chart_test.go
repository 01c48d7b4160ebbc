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
	site := t.TempDir()
	check(t, os.CopyFS(filepath.Join(site, "daemonset"), os.DirFS(tools.Repo(t, "deploy/daemonset"))))
	write(t, site, "kustomization.yaml", "resources: [daemonset]\ncomponents: [daemonset/revert]\n")
	daemonset, nova := tools.Repo(t, "deploy/daemonset"), tools.Repo(t, "deploy/controller")

	for values, dirs := range map[string][]string{
		"agent.enabled=true":                          {daemonset},
		"agent.revert=true":                           {site},
		"controller.enabled=true":                     {daemonset, nova},
		"controller.enabled=true,agent.enabled=false": {nova},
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

// Whichever is applied second replaces the other's labels.
func TestBothKustomizationsHaveOneNamespace(t *testing.T) {
	const key = "Namespace//" + agent
	equal(t, key, kustomize(t, tools.Repo(t, "deploy/controller"))[key], kustomize(t, tools.Repo(t, "deploy/daemonset"))[key])
}

func TestChartKeepsText(t *testing.T) {
	for _, config := range []string{
		read(t, tools.Repo(t, "examples/profiles.yaml")),
		read(t, tools.Repo(t, "examples/whole-file.yaml")),
		"---\n# {{ fail \"no\" }} é \t \nkubeletVersion: 1.30\npools: {z: 010, a: rest}\nkubelet: {worker: {x: null}}\n",
		"reserve: cpuset\r\nnova: true\r\n",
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
		"observ":                {"--set", "agent.observ=false"},
		"boolean":               {"--set-string", "agent.observe=false"},
		"string":                {"--set", "agent.config.reserve=cpuset"},
		"set agent.observe":     {"--set", "agent.config=observe: false"},
		"one YAML mapping":      {"--set", "agent.config=nova: true\n---\nreserve: cpuset"},
		"in block style":        {"--set-literal", `agent.config={"nova": true}`},
		"needs Kubernetes 1.30": {"--kube-version", "1.29.4"},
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
