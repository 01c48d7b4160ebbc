package host

import (
	"os"
	"path/filepath"
	"strings"
)

// maxLinks is the kernel's limit for one path.
const maxLinks = 40

// trail returns the local names on which the content of name hangs: each
// directory and symbolic link on the way, and last the file or else the first
// part that is missing.
func trail(root, name string) []string {
	var steps []string
	at, rest := "/", strings.Split(filepath.Clean(name), "/")
	for links := 0; len(rest) > 0 && links < maxLinks; {
		next := filepath.Join(at, rest[0])
		rest = rest[1:]
		if next == "/" {
			at = next
			continue
		}
		local := filepath.Join(root, next)
		steps = append(steps, local)
		if target, err := os.Readlink(local); err == nil {
			links++
			rest = append(strings.Split(filepath.Clean(target), "/"), rest...)
			if filepath.IsAbs(target) {
				at = "/"
			}
			continue
		}
		if info, err := os.Lstat(local); err != nil || !info.IsDir() {
			break
		}
		at = next
	}
	return steps
}
