//go:build !linux

package process

import "syscall"

// attributes are empty because only Linux can tie a child's life to its parent's.
func attributes() *syscall.SysProcAttr { return nil }
