package libvirt

import (
	"fmt"
	"testing"

	"k8s.io/utils/cpuset"
)

func TestADefinitionChangesOnlyInItsCPUs(t *testing.T) {
	// A tenant chooses some of the metadata.
	const frame = "<domain>\n<metadata><vcpu cpuset='9'/><n>&lt;vcpu cpuset='9'&gt;</n></metadata>\n%s\n<devices/></domain>"
	onto := func(now cpuset.CPUSet) cpuset.CPUSet {
		if now.Equals(cpuset.New(2)) {
			return now
		}
		return cpuset.New(2, 3)
	}
	for before, want := range map[string]string{
		"<vcpu placement='static' cpuset='0-3,^2' current='1'>2</vcpu>": "<vcpu placement='static' cpuset='2-3' current='1'>2</vcpu>",
		"<vcpu placement='static'>2</vcpu>":                             "<vcpu placement='static' cpuset='2-3'>2</vcpu>",
		`<vcpu cpuset="2-3">2</vcpu>`:                                   `<vcpu cpuset="2-3">2</vcpu>`,

		"<vcpu cpuset='0-1'>2</vcpu><cputune><shares>2</shares><vcpupin vcpu='0' cpuset='1'/><emulatorpin cpuset='2-3'/></cputune>": "<vcpu cpuset='2-3'>2</vcpu><cputune><shares>2</shares></cputune>",
		"<vcpu cpuset='0-2'>2</vcpu><cputune><iothreadpin iothread='1' cpuset='2'/></cputune>":                                      "<vcpu cpuset='2-3'>2</vcpu><cputune><iothreadpin iothread='1' cpuset='2'/></cputune>",
	} {
		if got, err := withCPUs(fmt.Sprintf(frame, before), firstCPUs(4), onto); err != nil || got != fmt.Sprintf(frame, want) {
			t.Errorf("%s gives %v and\n%s\nwant %s", before, err, got, want)
		}
	}
	for _, text := range []string{"<domain/>", "<domain><vcpu cpuset='x'/></domain>", "<domain><vcpu>"} {
		if got, err := withCPUs(text, firstCPUs(4), onto); err == nil {
			t.Errorf("%s gives %s", text, got)
		}
	}
}
