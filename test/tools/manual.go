package tools

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// Commands returns the sh blocks of a page of the manual, so that a test can run them as they are
// written. With a heading, they are those of that section. It fails unless there are so many.
func Commands(t testing.TB, page, heading string, count int) []string {
	t.Helper()
	data, err := os.ReadFile(Repo(t, page))
	if err != nil {
		t.Fatal(err)
	}
	text := string(data)
	if heading != "" {
		_, text, _ = strings.Cut(text, "\n## "+heading+"\n")
		text, _, _ = strings.Cut(text, "\n## ")
	}
	var blocks []string
	for _, match := range regexp.MustCompile("(?s)( *)```sh(\n.*?)```").FindAllStringSubmatch(text, -1) {
		// A block in a list is shown without the list's indentation.
		blocks = append(blocks, strings.ReplaceAll(match[2], "\n"+match[1], "\n")[1:])
	}
	if len(blocks) != count {
		t.Fatalf("%s %s has %d blocks of commands, and the test knows %d", page, heading, len(blocks), count)
	}
	return blocks
}
