package host

import (
	"fmt"
	"net"
	"net/netip"
)

func addresses() (map[string][]netip.Addr, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, fmt.Errorf("cannot list the network interfaces: %w", err)
	}
	all := map[string][]netip.Addr{}
	for _, iface := range interfaces {
		// An interface can go away while pods come and go.
		addrs, _ := iface.Addrs()
		all[iface.Name] = nil
		for _, addr := range addrs {
			if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
				all[iface.Name] = append(all[iface.Name], prefix.Addr())
			}
		}
	}
	return all, nil
}
