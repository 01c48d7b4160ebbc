package layout

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// profileFor returns the config's keys for this node. Matched is the profile that the Node's labels have just chosen, if they have.
func profileFor(in *Input) (p config.Profile, matched *string, found finding.List) {
	c := in.Settings
	if c.Profile != "" {
		p, found = profileNamed(c, c.Profile)
		return p, nil, found
	}
	name, matched, found := labelledName(in)
	if found != nil {
		return p, nil, found
	}
	if p, found = profileNamed(c, name); found != nil {
		return p, nil, found
	}
	if in.NodeName == "" && slices.ContainsFunc(c.Profiles, func(p config.Profile) bool { return p.Nodes != nil }) {
		return p, nil, refuse(code.ProfileUnknown, "a profile names its nodes, and this Node's name is not known yet", "Let the agent reach the API server, or give the setting nodeName.")
	}
	own, found := listing(c, in.NodeName)
	for _, over := range own {
		p = p.Under(over)
	}
	return p, matched, found
}

// profileNamed lays one profile over the top level, or for "" none.
func profileNamed(c *config.Config, name string) (config.Profile, finding.List) {
	switch i := slices.IndexFunc(c.Profiles, func(p config.Profile) bool { return p.Name == name }); {
	case i >= 0:
		return c.Top().Under(c.Profiles[i]), nil
	case name != "":
		return config.Profile{}, refuse(code.ProfileUnknown, fmt.Sprintf("the config has no profile %q", name),
			"Add it, or choose another with the setting profile or the Node's labels.")
	}
	return c.Top(), nil
}

func labelledName(in *Input) (name string, matched *string, found finding.List) {
	switch {
	case !slices.ContainsFunc(in.Settings.Profiles, func(p config.Profile) bool { return p.Nodes == nil }):
		return "", nil, nil
	case in.Node == nil && in.Profile != nil:
		return *in.Profile, nil, nil
	case in.Node == nil:
		return "", nil, refuse(code.ProfileUnknown, "the Node's labels choose the profile, and the Node has not been read yet",
			"Let the agent reach the API server, or name one in the setting profile.")
	}
	if name, found = matchProfile(in.Settings, in.Node.Labels); found != nil {
		return "", nil, found
	}
	return name, &name, nil
}

// matchProfile returns the profile that a Node's labels choose, or "" for none.
func matchProfile(c *config.Config, nodeLabels labels.Set) (string, finding.List) {
	var matches []string
	for _, profile := range c.Profiles {
		if profile.Nodes == nil && labels.SelectorFromValidatedSet(profile.NodeLabels).Matches(nodeLabels) {
			matches = append(matches, profile.Name)
		}
	}
	if len(matches) > 1 {
		return "", refuse(code.SeveralProfiles, fmt.Sprintf("%s: the profiles %q all match the Node's labels", c.Path, matches),
			"Change the labels or the profiles so that one matches.")
	}
	return cmp.Or(matches...), nil
}

// listing returns the profiles that name a node, from the longest list to the shortest, which has the last word.
func listing(c *config.Config, node string) ([]config.Profile, finding.List) {
	own := slices.DeleteFunc(slices.Clone(c.Profiles), func(p config.Profile) bool {
		_, isListed := slices.BinarySearch(p.Nodes, node)
		return !isListed
	})
	slices.SortStableFunc(own, func(a, b config.Profile) int { return len(b.Nodes) - len(a.Nodes) })
	for i := 1; i < len(own); i++ {
		if len(own[i].Nodes) == len(own[i-1].Nodes) {
			return nil, refuse(code.SeveralProfiles,
				fmt.Sprintf("%s: the profiles %q and %q both have the Node %s, and neither has fewer nodes", c.Path, own[i-1].Name, own[i].Name, node),
				"Take it out of one of them.")
		}
	}
	return own, nil
}

// CheckProfiles finds the profiles that no Node can have, because another always matches too.
func CheckProfiles(c *config.Config) finding.List {
	var found finding.List
	for _, profile := range c.Profiles {
		_, faults := matchProfile(c, profile.NodeLabels)
		for i := 0; i < len(profile.Nodes) && faults == nil; i++ {
			_, faults = listing(c, profile.Nodes[i])
		}
		found = code.Join(found, faults)
	}
	return found
}

// sourceOf names where a profile's pools are written.
func sourceOf(c *config.Config, p config.Profile) string {
	if p.Name == "" {
		return c.Path
	}
	return fmt.Sprintf("profile %s of %s", p.Name, c.Path)
}
