package ram

import (
	"fmt"
	"math"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// CheckSums finds the shares that Resolve refuses however much memory a machine has.
func (r Request) CheckSums() finding.List {
	// A percentage has six decimals at most, and a sum of floats can have more.
	percent := math.Round((r.Platform.Percent+r.Default.Percent+r.VM.Percent)*1e6) / 1e6
	sizes := r.Platform.Size + r.Default.Size + r.VM.Size
	const lower = "Lower a percentage, or let one of the shares be rest."
	switch {
	case percent > 100:
		return finding.List{Refusal(fmt.Sprintf("the memory split asks for %g%% of the memory", percent), lower)}
	case percent == 100 && sizes > 0:
		return finding.List{Refusal(fmt.Sprintf("the memory split asks for 100%% of the memory and %s more", sizes), lower)}
	case r.Default == Share{IsGiven: true}, r.Default.IsRest && percent == 100:
		return finding.List{Refusal("the memory split leaves pods nothing", "Give memory.default a share.")}
	}
	return nil
}

// CheckGuests finds what Resolve refuses on any machine whose pools give Nova CPUs.
// A share of 0 passes, because the guests may have huge pages.
func (r Request) CheckGuests() finding.List {
	if r.VM.IsGiven {
		return nil
	}
	return finding.List{nothingForGuests()}
}
