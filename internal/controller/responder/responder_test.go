package responder

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/fleet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/openstack"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/podinfo"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

func TestQuietNeedsProofThatNoWorkIsOpen(t *testing.T) {
	const claimed = `{"allocations":{"g":{}}}`
	migration := func(status string) string {
		return `{"migrations":[{"instance_uuid":"g","migration_type":"resize","status":"` + status + `"}]}`
	}
	type documents = map[string]string
	for name, c := range map[string]struct {
		documents documents
		// waitsFor is "" for a host that is quiet.
		waitsFor string
	}{
		"idle guest":       {documents{allocationsPath: claimed, guestsPath: `{"servers":[{"id":"g","status":"ERROR","OS-EXT-STS:task_state":null}]}`}, ""},
		"task":             {documents{guestsPath: `{"servers":[{"id":"g","status":"ACTIVE","OS-EXT-STS:task_state":"image_uploading"}]}`}, "the task image_uploading"},
		"build on its way": {documents{allocationsPath: claimed, "/compute/servers/g": `{"server":{"id":"g","status":"BUILD"}}`}, "guest g is being built"},
		"second page": {documents{
			guestsPath:              `{"servers":[{"id":"f"}],"servers_links":[{"rel":"next"}]}`,
			guestsPath + " after f": `{"servers":[{"id":"g","status":"BUILD"}]}`,
		}, "guest g is being built"},
		"leaked allocation":     {documents{allocationsPath: claimed}, ""},
		"resize to here":        {documents{guestsPath: `{"servers":[{"id":"g","status":"VERIFY_RESIZE"}]}`}, "a resize to confirm"},
		"resize from here":      {documents{migrationsPath: migration("finished")}, "the resize of guest g is open"},
		"status of the future":  {documents{migrationsPath: migration("new")}, "with status new"},
		"confirmed resize":      {documents{migrationsPath: migration("confirmed")}, ""},
		"no list of migrations": {documents{migrationsPath: "{}"}, "lacks the expected list"},
		"no list of guests":     {documents{guestsPath: "{}"}, "listing the host's guests failed"},
		"no allocations":        {documents{allocationsPath: "{}"}, "lacks the expected list"},
		"a web page":            {documents{guestsPath: "<html>"}, "is not usable"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, nodeapi.StepDisable)
			for path, body := range c.documents {
				w.cloud.documents[path] = body
			}
			w.pass()
			w.wantAnswer(nodeapi.ServiceWaiting, "just been disabled")
			w.pass()
			if c.waitsFor == "" {
				w.wantAnswer(nodeapi.ServiceQuiet, "")
			} else {
				w.wantAnswer(nodeapi.ServiceWaiting, c.waitsFor)
			}
		})
	}
}

func TestAFailedRequestOpensNoGate(t *testing.T) {
	for _, request := range []string{
		"POST " + loginPath, "GET " + servicesPath, "PUT " + servicesPath + "/1", "GET /compute/os-hypervisors/detail",
		"GET " + allocationsPath, "GET " + guestsPath, "GET /compute/servers/g", "GET " + migrationsPath,
	} {
		for code, want := range map[int]string{http.StatusBadGateway: "502 Bad Gateway", http.StatusForbidden: "the admin role"} {
			t.Run(request, func(t *testing.T) {
				w := newWorld(t, nodeapi.StepRestart)
				w.cloud.documents[allocationsPath] = `{"allocations":{"g":{}}}`
				w.cloud.failures[request] = code
				w.settle()
				w.wantAnswer(nodeapi.ServiceWaiting, want)

				clear(w.cloud.failures)
				w.settle()
				if len(w.deletes) != 1 {
					t.Errorf("%d deletions once OpenStack is back", len(w.deletes))
				}
			})
		}
	}
}

func TestConfirmed(t *testing.T) {
	for name, c := range map[string]struct {
		edit  func(*world)
		state nodeapi.ServiceState
		part  string
	}{
		"in effect":      {func(*world) {}, nodeapi.ServiceConfirmed, ""},
		"while moving":   {func(w *world) { w.step(nodeapi.StepMove) }, nodeapi.ServiceConfirmed, ""},
		"down":           {func(w *world) { w.service().State = "down" }, nodeapi.ServiceQuiet, "is down"},
		"other VCPU":     {func(w *world) { w.nodes[0].CPUs.Shared = "" }, nodeapi.ServiceQuiet, "its sets have 4 and 0"},
		"no sets":        {func(w *world) { w.nodes[0].CPUs = nodeapi.NovaCPUs{} }, nodeapi.ServiceQuiet, "has no CPU sets"},
		"no inventories": {func(w *world) { w.cloud.failures["GET "+inventoriesPath] = 500 }, nodeapi.ServiceQuiet, "inventory in Placement failed"},
		"a swap of equal size without a restart": {func(w *world) {
			pod := w.pod()
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: podinfo.ComputeContainer, ContainerID: "old", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
			w.check(w.client.Status().Update(w.t.Context(), pod))
			w.nodes[0].CPUs.Dedicated = "8-11"
		}, nodeapi.ServiceQuiet, "still runs with other CPU sets"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, nodeapi.StepVerify)
			c.edit(w)
			w.settle()
			w.wantAnswer(c.state, c.part)
		})
	}
}

func TestRestart(t *testing.T) {
	busy := func(w *world) { w.cloud.documents[guestsPath] = `{"servers":[{"id":"g","status":"BUILD"}]}` }
	const deleted = nodeapi.ServiceState("")
	for name, c := range map[string]struct {
		edit  func(*world)
		state nodeapi.ServiceState
		part  string
	}{
		"quiet":                  {func(*world) {}, deleted, ""},
		"busy and down":          {func(w *world) { busy(w); w.service().State = "down" }, deleted, ""},
		"busy":                   {busy, nodeapi.ServiceWaiting, "is being built"},
		"down, and not disabled": {func(w *world) { w.service().State, w.cloud.failures["PUT "+servicesPath+"/1"] = "down", 500 }, nodeapi.ServiceWaiting, "disabling"},
		"Never":                  {func(w *world) { w.spec.NovaRestart = v1alpha1.RestartNever }, nodeapi.ServiceQuiet, ""},
		"another step":           {func(w *world) { w.step(nodeapi.StepDisable) }, nodeapi.ServiceQuiet, ""},
		"an earlier pod":         {func(w *world) { w.nodes[0].Handover.RestartPod = "gone" }, nodeapi.ServiceQuiet, ""},
		"sets not given":         {func(w *world) { w.nodes[0].CPUs.Shared = "2" }, nodeapi.ServiceWaiting, "has not been given"},
		"no sets":                {func(w *world) { w.nodes[0].CPUs = nodeapi.NovaCPUs{} }, nodeapi.ServiceWaiting, "would not start"},
		"a taint":                {func(w *world) { w.nodes[0].Taints = []corev1.Taint{{Key: "k", Effect: "NoSchedule"}} }, nodeapi.ServiceWaiting, "taint k:NoSchedule"},
		"a soft taint":           {func(w *world) { w.nodes[0].Taints = []corev1.Taint{{Key: "k", Effect: "PreferNoSchedule"}} }, deleted, ""},
		"too many restarts":      {func(w *world) { w.noteRestarts(maxRestartsPerHour, time.Minute) }, nodeapi.ServiceWaiting, "restarted 12 times"},
		"as many, long ago":      {func(w *world) { w.noteRestarts(maxRestartsPerHour, time.Hour) }, deleted, ""},
		"too few left for a handover": {func(w *world) {
			w.noteRestarts(maxRestartsPerHour-2, time.Minute)
			w.step(nodeapi.StepDisable)
		}, nodeapi.ServiceWaiting, "restarted 10 times"},
		"no revision":      {func(w *world) { w.remove(&appsv1.ControllerRevision{}, "compute-hash") }, nodeapi.ServiceWaiting, "it is unknown whether"},
		"not nova-compute": {func(w *world) { w.editPod(func(p *corev1.Pod) { p.Labels["component"] = "other" }) }, nodeapi.ServiceWaiting, "does not belong to a nova-compute DaemonSet"},
		"no DaemonSet": {func(w *world) {
			w.service().Status = "disabled"
			w.remove(&appsv1.DaemonSet{}, "compute")
		}, nodeapi.ServiceWaiting, "does not belong to a nova-compute DaemonSet"},
		"the Node moves on meanwhile": {func(w *world) {
			w.cloud.onRequest = func(path string) {
				if path == migrationsPath {
					w.step(nodeapi.StepEnable)
				}
			}
		}, nodeapi.ServiceWaiting, "has just changed"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, nodeapi.StepRestart)
			c.edit(w)
			w.settle()
			if c.state != deleted {
				w.wantAnswer(c.state, c.part)
			} else if len(w.deletes) != 1 || *w.deletes[0].Preconditions.UID != "pod" || w.deletes[0].GracePeriodSeconds != nil {
				t.Errorf("deletions: %+v", w.deletes)
			}
		})
	}
}

func TestAServiceBelongsToOneNode(t *testing.T) {
	for _, c := range []struct{ nodes, hosts, want, fault string }{
		{"a", "a ab b.a", "a", ""},
		{"a", "A.example.com", "A.example.com", ""},
		{"a.example.com b.example.com", "a b", "a", ""},
		{"a.one a.two", "a.one a.two", "a.one", ""},
		{"a.one", "a.two", "", "no compute service"},
		{"a", "a a.example.com", "", "several compute services"},
		{"a.one a.two", "a", "", `fits Node "a.two" as well`},
		{"a a.one", "a.one", "", `fits Node "a.one" as well`},
	} {
		var (
			nodes    []fleet.Node
			services []openstack.Service
		)
		for name := range strings.FieldsSeq(c.nodes) {
			nodes = append(nodes, fleet.Node{Name: name})
		}
		for host := range strings.FieldsSeq(c.hosts) {
			services = append(services, openstack.Service{Host: host})
		}
		got, err := serviceOf(nodes[0].Name, fleet.New(nodes), services)
		if got.Host != c.want || !strings.Contains(fmt.Sprint(err), c.fault) {
			t.Errorf("Nodes %s and hosts %s: got %q and %v, want %q and %q", c.nodes, c.hosts, got.Host, err, c.want, c.fault)
		}
	}
}

func TestWhenADisableIsLifted(t *testing.T) {
	for name, c := range map[string]struct {
		edit  func(*world)
		stays bool
	}{
		"the handover ends":       {func(w *world) { w.step("") }, false},
		"it waits for a person":   {func(w *world) { w.nodes[0].Handover = nodeapi.Handover{Step: nodeapi.StepAwaitRestart} }, false},
		"the Node is gone":        {func(w *world) { w.nodes = nil }, false},
		"it ends without its pod": {func(w *world) { w.step(""); w.remove(&corev1.Pod{}, "pod") }, false},
		"it ends without a cloud": {func(w *world) { w.step(""); w.spec = v1alpha1.Spec{} }, false},
		"the cloud is removed":    {func(w *world) { w.spec = v1alpha1.Spec{} }, true},
		"the pod is away":         {func(w *world) { w.remove(&corev1.Pod{}, "pod") }, true},
		"a namesake joins":        {func(w *world) { w.nodes = append(w.nodes, fleet.Node{Name: "a.example.com"}) }, true},
		"a newer agent's step":    {func(w *world) { w.step(fleet.StepUnknown) }, true},
		"Nova's own":              {func(w *world) { w.step(""); w.service().Reason = "AUTO: Connection to libvirt lost" }, true},
		"another cluster's":       {func(w *world) { w.step(""); w.service().Reason = "kubelet-cpu-agent[there]: test" }, true},
	} {
		for _, killed := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				w := newWorld(t, nodeapi.StepDisable)
				w.settle()
				w.wantDisabled(true)
				c.edit(w)
				if killed {
					w.restartController()
				}
				w.pass()
				w.wantDisabled(c.stays)
			})
		}
	}
}

func TestADisableThatCannotBeLiftedIsReported(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*world)
		want string
	}{
		"Nova refuses":     {func(w *world) { w.cloud.failures["PUT "+servicesPath+"/1"] = 500 }, "enabling the compute service"},
		"the cell is down": {func(w *world) { w.cloud.services[0] = openstack.Service{Host: "a", Status: "UNKNOWN"} }, "its cell"},
		"no Secret":        {func(w *world) { w.spec = v1alpha1.Spec{}; w.remove(&corev1.Secret{}, "cloud") }, "does not exist"},
		"opted out":        {func(w *world) { w.optedOut = true }, "has not opted in"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, nodeapi.StepDisable)
			w.settle()
			w.step(nodeapi.StepEnable)
			c.edit(w)
			w.settle()
			if report := w.responder.Report(namespace); !report.Stranded || !strings.Contains(report.Problem, c.want) {
				t.Errorf("the report is %+v", report)
			}
			if answer, _ := nodeapi.ParseAnswer(w.pod().Annotations); answer.Service == nodeapi.ServiceReleased {
				t.Errorf("the answer is %+v", answer)
			}
		})
	}
}

func TestANodeWithoutAPodDisablesNothing(t *testing.T) {
	w := newWorld(t, nodeapi.StepDisable)
	w.remove(&corev1.Pod{}, "pod")
	if next := w.pass(); next != sweepEvery {
		t.Errorf("OpenStack is asked again in %v", next)
	}
	w.wantDisabled(false)
}

func TestThePace(t *testing.T) {
	w := newWorld(t, "")
	w.pass()
	w.cloud.requests = nil
	if next := w.pass(); next != sweepEvery || len(w.cloud.requests) > 0 {
		t.Errorf("while idle: %v, and the next pass in %v", w.cloud.requests, next)
	}

	// This is a request that timed out, and was carried out afterwards.
	w.service().Status, w.service().Reason = "disabled", ours
	w.now = w.now.Add(sweepEvery)
	w.pass()
	w.wantDisabled(false)

	w.step(nodeapi.StepDisable)
	if next := w.pass(); next != 2*time.Second {
		t.Errorf("during a handover the next pass is in %v", next)
	}
}

func TestAWrongPasswordIsNotSentAgain(t *testing.T) {
	w := newWorld(t, nodeapi.StepDisable)
	w.cloud.failures["POST "+loginPath] = http.StatusUnauthorized
	w.settle()
	w.wantAnswer(nodeapi.ServiceWaiting, "the credential was refused")
	if len(w.cloud.requests) != 1 {
		t.Errorf("requests: %v", w.cloud.requests)
	}

	clear(w.cloud.failures)
	var secret corev1.Secret
	w.check(w.client.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: "cloud"}, &secret))
	w.check(w.client.Update(t.Context(), &secret))
	w.settle()
	w.wantAnswer(nodeapi.ServiceQuiet, "")
}
