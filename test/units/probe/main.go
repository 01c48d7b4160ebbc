// Probe prints, as JSON by unit, the command that the agent works out from what this
// machine's systemd says. It runs in the lab's guest.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/systemd"
)

func main() {
	manager := systemd.NewManager("/run/dbus/system_bus_socket")
	commands := map[string]systemd.Command{}
	for _, name := range os.Args[1:] {
		services, err := manager.Services(context.Background(), name)
		if err != nil {
			log.Fatal(err)
		}
		for _, s := range services {
			if commands[name], err = systemd.Resolve(host.Saved("/"), s, nil); err != nil {
				log.Fatal(err)
			}
		}
	}
	if err := json.NewEncoder(os.Stdout).Encode(commands); err != nil {
		log.Fatal(err)
	}
}
