// Package wire is what the lab and guestd, its server in the guest, agree on.
package wire

const (
	// Port is guestd's port, in the guest and on the lab's loopback.
	Port = 7070
	// RunPath takes a shell script and answers with a Result.
	RunPath = "/run"
	// PutPath takes a file's content, with its path and octal mode in the query.
	PutPath = "/put"
	// Socket leads to guestd from outside the network namespace of "make lab". It is relative to the repository.
	Socket = ".cache/lab/guestd.sock"
)

// Result is how a script ended.
type Result struct {
	Stdout, Stderr []byte
	// Failure is empty if the script exited with zero.
	Failure string
	// Status is its exit status, or -1 if it did not start or a signal ended it.
	Status int
}
