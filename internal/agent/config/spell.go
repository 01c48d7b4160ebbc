package config

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// mentions matches whatever may name a setting in a remedy.
var mentions = regexp.MustCompile(`\bthe setting \w+|\b\w+: `)

// Spell returns the findings with each setting in a remedy named as it was given. A remedy
// names one as "KEY: VALUE" or "the setting KEY". Where a flag or a variable beats the file,
// an edit of the file would do nothing, so the remedy names the flag instead.
func (l *Loader) Spell(found finding.List) finding.List {
	flags := map[string]string{}
	for flag := range l.Given {
		flags["the setting "+Key(flag)] = "--" + flag
		flags[Key(flag)+": "] = "--" + flag + " "
	}
	found = slices.Clone(found)
	for i := range found {
		found[i].Remedy = mentions.ReplaceAllStringFunc(found[i].Remedy, func(mention string) string { return cmp.Or(flags[mention], mention) })
	}
	return found
}
