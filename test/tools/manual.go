package tools

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// Commands returns the sh blocks of a page of the manual, so that a test can run them as they are
// written. They are those of one section. It fails unless there are so many.
func Commands(t testing.TB, page, heading string, count int) []string {
	t.Helper()
	data, err := os.ReadFile(Repo(t, page))
	if err != nil {
		t.Fatal(err)
	}
	_, text, _ := strings.Cut(string(data), "\n## "+heading+"\n")
	text, _, _ = strings.Cut(text, "\n## ")
	var blocks []string
	for _, match := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(text, -1) {
		blocks = append(blocks, match[1])
	}
	if len(blocks) != count {
		t.Fatalf("%s %s has %d blocks of commands, and the test knows %d", page, heading, len(blocks), count)
	}
	return blocks
}
