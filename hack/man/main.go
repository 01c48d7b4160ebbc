// Command man writes the agent's man pages, compressed, into a directory. "make dist" runs it.
package main

import (
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/cli"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: man DIRECTORY")
		os.Exit(2)
	}
	if err := write(cli.Commands(), os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "man:", err)
		os.Exit(1)
	}
}

func pageName(cmd *cobra.Command) string {
	return strings.ReplaceAll(cmd.CommandPath(), " ", "-") + ".8.gz"
}

// asMarkdown keeps a name such as KUBELET_CPU_AGENT_* from turning into emphasis. A line that begins with a tab is code, and stays as it is.
func asMarkdown(help string) string {
	var text strings.Builder
	for line := range strings.Lines(help) {
		if !strings.HasPrefix(line, "\t") {
			line = strings.NewReplacer("_", `\_`, "*", `\*`).Replace(line)
		}
		text.WriteString(line)
	}
	return text.String()
}

// write takes the pages' date from SOURCE_DATE_EPOCH, so that a commit always gives the same bytes.
func write(cmd *cobra.Command, dir string) error {
	file, err := os.Create(filepath.Join(dir, pageName(cmd)))
	if err != nil {
		return err
	}
	cmd.DisableAutoGenTag = true
	cmd.Long = asMarkdown(cmd.Long)
	zipped := gzip.NewWriter(file)
	err = doc.GenMan(cmd, &doc.GenManHeader{Section: "8", Source: cmd.Root().Name()}, zipped)
	err = errors.Join(err, zipped.Close(), file.Close())
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			err = errors.Join(err, write(sub, dir))
		}
	}
	return err
}
