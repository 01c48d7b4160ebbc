package distro

import "regexp"

var k3s = rancher("k3s", "k3s.service", "k3s-agent.service").embedded()

// The k3s that is installed only unpacks the real one into the data directory, and runs that.
var unpacked = regexp.MustCompile(`/data/[0-9a-f]+/bin/k3s[^/]*$`)

func isUnpacked(program string) bool { return unpacked.MatchString(program) }

func (d Distribution) embedded() Distribution {
	d.daemon.embeds = true
	return d
}
