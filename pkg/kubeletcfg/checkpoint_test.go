package kubeletcfg_test

import (
	"errors"
	"strconv"
	"testing"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

func TestCheckpointFormats(t *testing.T) {
	const (
		older = `"policyName":"static","defaultCpuSet":"1","entries":{"p":{"c":"2"}}`
		newer = older + `,"podEntries":{"p":{"cpuSet":"2-3"}}`
	)
	strict := kubeletcfg.CPU{Static: true, Strict: true, Reserved: cpuset.New(0)}
	for name, text := range map[string]string{"1.36": "{" + newer + "}", "1.37": "{" + older + `,"data":` + strconv.Quote("{"+newer+"}") + "}"} {
		c, err := kubeletcfg.ParseCheckpoint([]byte(text))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if err := c.Conflict(strict, cpuset.New(0, 1, 2, 3)); err != nil || c.Pinned["p"].String() != "2-3" || c.Containers["p"]["c"].String() != "2" {
			t.Errorf("%s: got %+v, and the conflict %v", name, c, err)
		}
	}
	for _, text := range []string{"{" + older + `,"data":"{"}`, "{" + older + `,"podEntries":{"p":{"cpuSet":"x"}}}`} {
		if _, err := kubeletcfg.ParseCheckpoint([]byte(text)); err == nil {
			t.Errorf("%s passes for whole", text)
		}
	}
}

func TestCheckpointWithoutSharedCPUs(t *testing.T) {
	c, err := kubeletcfg.ParseCheckpoint([]byte(`{"policyName":"static","defaultCpuSet":"","entries":{"p":{"c":"1-2"}}}`))
	if err != nil {
		t.Fatal(err)
	}
	strict := kubeletcfg.CPU{Static: true, Strict: true, Reserved: cpuset.New(0)}
	if err := c.Conflict(strict, cpuset.New(0, 1, 2)); !errors.Is(err, kubeletcfg.ErrNoSharedCPUs) {
		t.Errorf("a full pool: got %v", err)
	}
	if err := c.Conflict(strict, cpuset.New(0, 1, 2, 3)); err == nil || errors.Is(err, kubeletcfg.ErrNoSharedCPUs) {
		t.Errorf("another pool: got %v", err)
	}
}
