package v1

import (
	"encoding/json"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

func (m *migration) mergeTurn(data []byte) error {
	stored, err := decode[turn](data)
	if err != nil || data == nil {
		return err
	}
	if stored.Slot == nil && m.Turn.Slot != nil {
		stored.Slot, stored.Failure = m.Turn.Slot, m.Turn.Failure
	}
	m.Turn = stored
	return nil
}

func (m *migration) mergeCanary(data []byte) error {
	stored, err := decode[canary](data)
	if err == nil {
		m.Canary = stored
	}
	return err
}

// mergeFences gives each fence the pins that the two had in common.
func (m *migration) mergeFences(data []byte) error {
	type pins struct {
		Pins        raw  `json:"pins,omitempty"`
		MayBeErased bool `json:"mayBeErased,omitempty"`
	}
	stored, err := decode[struct {
		Fences map[string]raw
		pins
	}](data)
	if err != nil {
		return err
	}
	m.Parts.PodsFence, m.Parts.HostFence = stored.Fences["pods"], stored.Fences["host"]
	for name, fence := range map[string]raw{podsFence: m.Parts.PodsFence, hostFence: m.Parts.HostFence} {
		if fence != nil && stored.Pins != nil {
			m.boot[name], err = json.Marshal(stored.pins)
		}
	}
	return err
}

func (m *migration) mergeIRQ(data []byte) error {
	type ofBoot struct {
		Affinities raw `json:"affinities,omitempty"`
		Bans       raw `json:"bans,omitempty"`
	}
	stored, err := decode[struct {
		irq
		BootID string
		ofBoot
	}](data)
	if err != nil || data == nil {
		return err
	}
	m.Parts.IRQFence = stored.irq
	if stored.BootID == "" || stored.BootID == m.bootID {
		m.boot[irqFence], err = json.Marshal(stored.ofBoot)
	}
	return err
}

func (m *migration) mergeNova(data []byte) error {
	stored, err := decode[struct {
		nova
		Memory nodeapi.NovaMemory
		Step   string
	}](data)
	if err != nil {
		return err
	}
	if data == nil && m.Applied != nil && m.Applied.Memory != nil {
		// Without its settings, a repair would give Nova all of the memory.
		stored.Memory = m.Applied.Memory.Nova()
	}
	stored.Offer = m.Parts.Nova.Offer
	m.Parts.Nova = stored.nova
	if stored.Offer != nil {
		stored.Offer.Offered.NovaMemory = stored.Memory
	}
	if m.Outcome != nil {
		m.Outcome.Handover = stored.Step
	}
	return nil
}
