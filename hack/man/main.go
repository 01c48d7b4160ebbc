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

// write takes the pages' date from SOURCE_DATE_EPOCH, so that a commit always gives the same bytes.
func write(cmd *cobra.Command, dir string) error {
	file, err := os.Create(filepath.Join(dir, strings.ReplaceAll(cmd.CommandPath(), " ", "-")+".8.gz"))
	if err != nil {
		return err
	}
	cmd.DisableAutoGenTag = true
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
