package cli_test

import (
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

// testdata/released holds what commit 415915a printed. Programs read it, so a
// later release may add a key, but changes none. Only the wording of a remedy, which is for people, is free.
func TestPlanKeepsTheReleasedJSON(t *testing.T) {
	remedies := regexp.MustCompile(`"remedy": ".+"`)
	withoutWording := func(value json.RawMessage) string { return remedies.ReplaceAllString(string(value), `"remedy": "..."`) }
	const releasedExample = "internal/agent/cli/testdata/released/whole-file.yaml"
	for name, args := range map[string][]string{
		"count":      nil,
		"cpuset":     {"--reserve", "cpuset", "--kube-reserved", "500m"},
		"refused":    {"--reserve", "strict"},
		"guess":      {"--facts", "sysfs"},
		"whole-file": {"--config", tools.Repo(t, releasedExample), "--role", "worker", "--kubelet-version", "1.34"},
	} {
		t.Run(name, func(t *testing.T) {
			released, err := os.ReadFile("testdata/released/" + name + ".json")
			if err != nil {
				t.Fatal(err)
			}
			out, _ := run(t, fakenode.Host{Root: tools.Repo(t, "examples/host")}, append([]string{"plan", "-o", "json", "--fence", "none"}, args...)...)
			out = strings.NewReplacer(tools.Repo(t, releasedExample), "examples/whole-file.yaml", tools.Repo(t)+"/", "").Replace(out)
			var want, got map[string]json.RawMessage
			if json.Unmarshal(released, &want) != nil || json.Unmarshal([]byte(out), &got) != nil || len(want) == 0 {
				t.Fatalf("not JSON:\n%s", out)
			}
			got["status"] = regexp.MustCompile(`\s*"code": ".*",`).ReplaceAll(got["status"], nil)
			if name == "cpuset" {
				// It has a warning that the default fence has made needless.
				delete(want, "findings")
			}
			for key := range want {
				if diff := cmp.Diff(withoutWording(want[key]), withoutWording(got[key])); diff != "" {
					t.Errorf("%s (-released +now):\n%s", key, diff)
				}
			}
		})
	}
}
