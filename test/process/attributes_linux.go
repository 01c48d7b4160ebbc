package process

import "syscall"

// attributes keep Ctrl-C away from the program, so that the test decides when it
// stops, and kill it if the test dies without running its cleanups.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
