package fleet

import (
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

func TestMemoryIsRead(t *testing.T) {
	want := nodeapi.NovaMemory{ReservedMB: maxReservedMB, ReservedPages: "node:0,size:2048,count:64 node:1,size:2048,count:64"}
	n := annotated(nodeapi.NovaAnnotation, nodeapi.Encode(nodeapi.NovaSettings{NovaCPUs: nodeapi.NovaCPUs{Shared: "1"}, NovaMemory: want}))
	if n.Memory != want || !n.SplitsMemory() || !n.HasCPUs() {
		t.Errorf("got %+v", n)
	}
}

func TestBadMemoryVoidsTheAnnotation(t *testing.T) {
	for _, field := range []string{
		`"reservedHostMemoryMB":-1`, `"reservedHostMemoryMB":2147483648`, `"reservedHostMemoryMB":1.5`, `"reservedHostMemoryMB":"1\ndebug=true"`,
		`"reservedHugePages":"debug=true"`, `"reservedHugePages":"node:0,size:2048,count:1\ndebug=true"`, `"reservedHugePages":["debug"]`,
	} {
		n := annotated(nodeapi.NovaAnnotation, `{"cpuSharedSet":"1",`+field+`}`)
		if n.SplitsMemory() || n.HasCPUs() || n.Withdrawn || n.Problem == "" || strings.Contains(n.Problem, "debug") {
			t.Errorf("%s: got %+v", field, n)
		}
	}
}
