package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/report"
)

// validation is the result of the command validate.
type validation struct {
	Valid bool         `json:"valid"`
	Files []Validation `json:"files"`
}

func (a *app) validate() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate [FILE...]",
		Short: "Check config files without a node",
		Long: "Check the top level and every profile of each file, and print the file's ID. With no\n" +
			"FILE, check that of --config. It reads no sysfs, state or cluster, so it suits CI.\n" +
			"Give it the flags that your nodes get. Exit with 1 if a file has an error.",
		Example: `  kubelet-cpu-agent validate examples/profiles.yaml
  kubelet-cpu-agent validate --role worker --kubelet-version 1.34 examples/whole-file.yaml -o json`,
	}
	a.withSettings(cmd, func(_ context.Context, ag *agent.Agent) error {
		paths := cmd.Flags().Args()
		if len(paths) == 0 {
			paths = []string{a.configPath}
		}
		v := validation{Valid: true}
		for _, path := range paths {
			result := Validate(&config.Loader{Host: ag.Settings.Host, Path: path, Given: ag.Settings.Given})
			v.Valid, v.Files = v.Valid && result.Valid, append(v.Files, result)
		}
		return failIf(!v.Valid, show(a, v, v.print))
	})
	cmd.Args = func(_ *cobra.Command, paths []string) error {
		if slices.Contains(paths, "") {
			return errors.New("the name of a file is empty")
		}
		return nil
	}
	return cmd
}

func (v validation) print(t report.Terminal) {
	for _, file := range v.Files {
		t.Findings(file.Findings)
		fmt.Fprintln(t.Out, report.Escape(file.Path), conclusion(file))
	}
}

func conclusion(file Validation) string {
	switch {
	case !file.Valid:
		return "is not valid"
	case file.ID == "":
		return "is valid, and has no settings"
	}
	return "is valid, and its ID is " + file.ID
}
