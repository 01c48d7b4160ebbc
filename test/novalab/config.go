package novalab

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// copyConfig copies into root every file that the command might read, since a
// node may be in memory, and returns Nova's arguments with their paths moved
// there. Which files count, and in what order, is left to oslo.config.
func copyConfig(root string, command Command, node *host.Host) ([]string, error) {
	program := slices.IndexFunc(command.Argv, func(arg string) bool { return path.Base(arg) == "nova-compute" })
	if program < 0 {
		return nil, fmt.Errorf("%q does not run nova-compute", command.Argv)
	}
	args, named := movePaths(command.Argv[program+1:], root)
	if command.Files != nil {
		for name, text := range command.Files {
			if err := writeFile(filepath.Join(root, name), []byte(text)); err != nil {
				return nil, err
			}
		}
		return args, nil
	}
	for _, name := range append(named, "/etc/nova") {
		if err := copyTree(root, name, node); err != nil {
			return nil, err
		}
	}
	return args, nil
}

// movePaths puts root before each absolute path, and also returns those paths.
func movePaths(args []string, root string) (moved, paths []string) {
	moved = []string{}
	for _, arg := range args {
		flag, value, _ := strings.Cut(arg, "=")
		switch {
		case path.IsAbs(arg):
			moved, paths = append(moved, root+arg), append(paths, arg)
		case path.IsAbs(value):
			moved, paths = append(moved, flag+"="+root+value), append(paths, value)
		default:
			moved = append(moved, arg)
		}
	}
	return moved, paths
}

// copyTree copies a file or a directory of the node, and follows links. What
// is not there is left for Nova to miss.
func copyTree(root, name string, node *host.Host) error {
	info, err := node.Stat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if !info.IsDir() {
		data, err := node.Read(name)
		if err != nil || data == nil {
			return err
		}
		return writeFile(filepath.Join(root, name), data)
	}
	entries, err := node.List(name)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := copyTree(root, path.Join(name, entry.Name()), node); err != nil {
			return err
		}
	}
	return os.MkdirAll(filepath.Join(root, name), 0o755)
}

func writeFile(name string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	return os.WriteFile(name, data, 0o644)
}
