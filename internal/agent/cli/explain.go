package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/report"
)

func (a *app) explain() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "explain [CODE]",
		Short:   "Say what a finding means, and what to do",
		Long:    "Say what a finding means, and what to do. Without a code, list them all.",
		Example: "  kubelet-cpu-agent explain pods-do-not-fit\n  kubelet-cpu-agent explain",
		Args:    cobra.MaximumNArgs(1),
	}
	for _, group := range code.Table {
		for _, c := range group.Codes {
			cmd.ValidArgs = append(cmd.ValidArgs, c.Name)
		}
	}
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return show(a, report.ExplainAll(), report.Terminal.Codes)
		}
		c, err := codeNamed(args[0])
		if err != nil {
			return err
		}
		explanation := report.Explain(c)
		return show(a, explanation, func(t report.Terminal) { t.Explanation(explanation) })
	}
	return cmd
}

func codeNamed(text string) (code.Code, error) {
	// People paste a code with what surrounds it in a reason or a finding.
	c, isKnown := code.Named(strings.ToLower(strings.Trim(text, "[]: ")))
	if !isKnown {
		return c, failure{fmt.Errorf("this version has no finding with the code %.60q; explain without a code lists them all", text)}
	}
	return c, nil
}
