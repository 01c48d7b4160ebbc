package main

import (
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/cli"
)

func TestAPageHasEveryWordOfItsCommandsHelp(t *testing.T) {
	dir := t.TempDir()
	if err := write(cli.Commands(), dir); err != nil {
		t.Fatal(err)
	}
	wantWords(t, cli.Commands(), dir)
}

func wantWords(t *testing.T, cmd *cobra.Command, dir string) {
	t.Helper()
	page := readPage(t, filepath.Join(dir, pageName(cmd)))
	texts := []string{cmd.Short, cmd.Long, cmd.Example}
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		if _, usage := pflag.UnquoteUsage(f); !f.Hidden {
			texts = append(texts, f.Name, usage)
		}
	})
	for word := range strings.FieldsSeq(strings.Join(texts, " ")) {
		// Cobra's own help has Markdown's headings.
		if strings.Trim(word, "#") != "" && !strings.Contains(page, word) {
			t.Errorf("the page of %q lacks %q", cmd.CommandPath(), word)
		}
	}
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			wantWords(t, sub, dir)
		}
	}
}

// readPage returns a page without its changes of font.
func readPage(t *testing.T, name string) string {
	t.Helper()
	file, err := os.Open(name)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		t.Fatal(err)
	}
	roff, err := io.ReadAll(unzipped)
	if err != nil {
		t.Fatal(err)
	}
	return regexp.MustCompile(`\\f[BIPR]|\\&`).ReplaceAllString(string(roff), "")
}
