package controlplane

import "testing"

func TestEgressAllowsOnlyLoopback(t *testing.T) {
	e := &egress{routes: map[string]string{
		"10.96.0.7:443": "127.0.0.1:9443",
		"10.96.0.8:443": "192.0.2.1:443",
	}}
	for address, want := range map[string]string{
		"127.0.0.1:80":        "127.0.0.1:80",
		"[::1]:80":            "[::1]:80",
		"localhost:80":        "127.0.0.1:80",
		"10.96.0.7:443":       "127.0.0.1:9443",
		"10.96.0.7:80":        "",
		"10.96.0.8:443":       "",
		"webhook.example:443": "",
	} {
		got, ok := e.resolve(address)
		if !ok {
			got = ""
		}
		if got != want {
			t.Errorf("%s resolves to %q, want %q", address, got, want)
		}
	}
}
