package config

import (
	"regexp"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Spell returns the findings with each setting in a remedy named as it was given. A remedy
// names one as "KEY: VALUE" or "the setting KEY". Where a flag or a variable beats the file,
// an edit of the file would do nothing, so the remedy names the flag instead.
func (l *Loader) Spell(found finding.List) finding.List {
	if len(found) == 0 {
		return found
	}
	found = slices.Clone(found)
	for flag := range l.Given {
		mention := regexp.MustCompile(`\bthe setting ` + Key(flag) + `\b|\b` + Key(flag) + `:( )`)
		for i := range found {
			found[i].Remedy = mention.ReplaceAllString(found[i].Remedy, "--"+flag+"$1")
		}
	}
	return found
}
