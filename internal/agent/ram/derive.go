package ram

import (
	"cmp"
	"fmt"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Demand is what a split that nobody wrote has to allow for. Each part fills in its own fields.
type Demand struct {
	// Pods and Guests are the least ordinary memory that each side can do with.
	Pods, Guests Bytes
	// Withheld is all that kubelet keeps from pods today, and Least what it keeps under any split.
	Withheld, Least Bytes
	// ReservedMB is what the site has chosen to keep from guests in Nova's config, or 0.
	ReservedMB int64
	GuestCount int
	// Unseen says why a floor may be higher.
	Unseen error
}

// Join returns what two parts demand together.
func (d Demand) Join(other Demand) Demand {
	return Demand{
		Pods: d.Pods + other.Pods, Guests: d.Guests + other.Guests, Withheld: d.Withheld + other.Withheld, Least: d.Least + other.Least,
		ReservedMB: d.ReservedMB + other.ReservedMB, GuestCount: d.GuestCount + other.GuestCount,
		Unseen: cmp.Or(d.Unseen, other.Unseen),
	}
}

// Fits reports whether both sides have their floors under a split.
func (d Demand) Fits(s Split) bool { return d.Pods <= s.Default && d.Guests <= s.VM }

// Sizes are the numbers of CPUs that pods and guests have.
type Sizes struct {
	Pods   int `json:"podCPUs"`
	Guests int `json:"guestCPUs"`
}

// Derived is a split that nobody wrote, with what it was worked out for. The agent's state stores it.
type Derived struct {
	Split
	Sizes
	// IsProportional says that the agent has drawn the line. Nova's reserve is then the agent's own, and no longer the site's.
	IsProportional bool `json:"isProportional,omitempty"`
}

// Undivided returns the machine's memory with no shares yet. NUMA nodes are those that have CPUs.
func Undivided(m Machine, numaNodes []int, pages []PageRequest) (Split, finding.List) {
	kept, found := keptPages(m, numaNodes, pages)
	return Split{Total: m.Total, Devices: ByNode(m.OfDevices()).Total(), Pages: m.Pages.String(), KeptPages: kept.String()}, found
}

// IsOf reports whether two splits divide the same memory, and keep the same huge pages from Nova.
func (s Split) IsOf(other Split) bool {
	return s.Total == other.Total && s.Devices == other.Devices && s.Pages == other.Pages && s.KeptPages == other.KeptPages
}

// Overhead returns what QEMU needs beside the guests' own memory: page tables, and a fixed amount for each
// process and its virtual CPUs.
func Overhead(total Bytes, guests int) Bytes {
	const pageTableShare, perGuest = 512, 70 * MiB
	return (total/pageTableShare + perGuest*Bytes(guests)).roundedUp()
}

// Derive divides a machine's memory. Earlier is the node's last split, or nil. The error says why the floors do not fit.
func Derive(whole Split, sizes Sizes, d Demand, earlier *Derived) (Derived, error) {
	// Kubelet counts the memory of devices in, so what it withholds covers that first.
	d.Withheld = max(d.Least, d.Withheld-whole.Devices)
	result, ordinary := Derived{Split: whole, Sizes: sizes}, whole.Ordinary()
	novaPages, novaOffers := Sum(whole.NovaPages()), whole.Under(nodeapi.NovaMemory{ReservedMB: d.ReservedMB, ReservedPages: whole.KeptPages}).VM
	podsFloor, guestsFloor := max(d.Pods.roundedUp(), MiB), max(d.Guests.roundedUp(), MiB-novaPages)

	if isSplit := novaOffers >= max(0, MiB-novaPages) && d.Withheld >= d.Least+novaOffers; earlier == nil && isSplit && d.Withheld < ordinary {
		// Someone has split it by hand, or the agent has and its record is lost.
		result.Default, result.VM = ordinary-d.Withheld, novaOffers
		return result, nil
	}

	// Guests that are yet to come are taken to have one CPU each.
	forQEMU := Overhead(whole.Total-whole.Devices, max(sizes.Guests, d.GuestCount))
	host := d.Withheld + forQEMU
	if earlier != nil {
		// Kubelet now withholds the guests' share too.
		host, result.IsProportional = max(earlier.Platform(), d.Least+forQEMU), earlier.IsProportional
	}
	shared := (ordinary - host).wholeMiB()
	if podsFloor+guestsFloor > shared {
		return Derived{}, fmt.Errorf("pods need %s, guests %s and the host %s, which is %s of the machine's %s",
			podsFloor.Roughly(), guestsFloor, host, podsFloor.Roughly()+guestsFloor+host, ordinary)
	}

	result.VM = novaOffers
	if result.IsProportional || novaOffers < guestsFloor || shared-novaOffers < podsFloor {
		byCPUs := Bytes(float64(shared+novaPages)*float64(sizes.Guests)/float64(sizes.Pods+sizes.Guests)) - novaPages
		result.VM, result.IsProportional = min(max(byCPUs.wholeMiB(), guestsFloor), shared-podsFloor), true
	}
	result.Default = shared - result.VM
	return result, nil
}
