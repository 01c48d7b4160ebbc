package cli

import (
	"cmp"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/fence"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/kubelet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Validation is what was found in one file.
type Validation struct {
	Path string `json:"path"`
	// ID is "" if the file could not be parsed, or holds only comments.
	ID       string       `json:"id"`
	Valid    bool         `json:"valid"`
	Findings finding.List `json:"findings"`
}

// Validate checks the file that a loader reads.
func Validate(loader *config.Loader) Validation {
	result := Validation{Path: cmp.Or(loader.Path, config.DefaultPath)}
	switch c, err := loader.Load(); {
	case err != nil:
		result.Findings = finding.List{code.SettingsInvalid.From(err, "")}
	case c.IsBlank || c.Path == "":
		result.Findings = finding.List{loader.Lost(c)}
	default:
		// JSON is to show no findings as [], and not as null.
		result.ID, result.Findings = c.ID, append(finding.List{}, checkConfig(c)...)
	}
	result.Valid = !code.Stops(result.Findings...)
	return result
}

// checkConfig reports an error only if every node that used the faulty profile or template would refuse it.
func checkConfig(c *config.Config) finding.List {
	var found finding.List
	if c.Profile == "" {
		found = layout.CheckProfiles(c)
	}
	reserves := false
	for _, profile := range profiles(c) {
		sketch, faults := layout.Draw(c, profile)
		found = code.Join(found, faults, kubelet.CheckMode(c, sketch))
		if !code.Stops(faults...) {
			found = append(found, fence.CheckPools(c, sketch)...)
		}
		reserves = reserves || sketch.Reserves()
	}
	for _, role := range roles(c) {
		whole, faults := kubelet.CheckTemplate(c, role, reserves)
		if whole != nil {
			faults = append(faults, fence.CheckTemplate(c, whole)...)
		}
		found = code.Join(found, faults)
	}
	return c.Override.Apply(found...)
}

// profiles returns those that a node can have, with "" for the top level.
func profiles(c *config.Config) []string {
	if c.Profile != "" {
		return []string{c.Profile}
	}
	names := []string{""}
	for _, profile := range c.Profiles {
		names = append(names, profile.Name)
	}
	return names
}

// roles returns those that the templates are for. Nodes often get their role from a flag.
func roles(c *config.Config) []string {
	if c.Role != "" {
		return []string{c.Role}
	}
	var names []string
	_, hasCommon := c.Templates["common"]
	for _, role := range []string{"master", "worker"} {
		if _, hasOwn := c.Templates[role]; hasOwn || hasCommon {
			names = append(names, role)
		}
	}
	return names
}
