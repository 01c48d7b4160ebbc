// Command idle waits until it is told to stop. A DaemonSet's pod cannot
// complete, so this is what it runs once revert has.
package main

import (
	"os"
	"os/signal"
	"syscall"
)

func main() {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, os.Interrupt, syscall.SIGTERM)
	<-stop
}
