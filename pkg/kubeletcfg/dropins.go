package kubeletcfg

import (
	"fmt"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// AlphaDropInsVariable must be in the environment of kubelet 1.28 or 1.29, with any value, for it to take --config-dir.
const AlphaDropInsVariable = "KUBELET_CONFIG_DROPIN_DIR_ALPHA"

// The minor versions in which --config-dir changed.
const (
	dropInsAlpha = 28
	dropInsBeta  = 30
	// From this one, kubelet writes the main file's settings out as JSON, and merges drop-ins into that.
	dropInsAsPatches = 32
)

// CheckDropInFlag finds whether a kubelet would refuse the flag --config-dir itself, if args have it.
func CheckDropInFlag(v Version, args Args, hasAlphaVariable bool) finding.List {
	var cause, remedy string
	switch minor := v.Minor(); {
	case args.Value("config-dir") == "" || minor == 0 || minor >= dropInsBeta:
		return nil
	case minor < dropInsAlpha:
		cause, remedy = "has no such flag", "Remove the flag, and move the drop-ins' settings into the main file."
	case hasAlphaVariable:
		return nil
	default:
		cause = "does not start with this flag unless " + AlphaDropInsVariable + " is set"
		remedy = "Add Environment=" + AlphaDropInsVariable + "=1 to kubelet's unit and run systemctl daemon-reload, or remove the flag."
	}
	return finding.List{finding.Error("config-rejected", fmt.Sprintf("--config-dir: kubelet %s %s", v, cause), remedy)}
}

// losesEmptyLists reports whether an empty list in the main file gives way to its default. The
// JSON that kubelet merges drop-ins into leaves such a list out, even if there is no drop-in.
func (s Sources) losesEmptyLists() bool {
	return s.Version.Minor() >= dropInsAsPatches && (len(s.DropIns) > 0 || s.Args.Value("config-dir") != "")
}
