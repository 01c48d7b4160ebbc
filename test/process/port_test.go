package process

import (
	"fmt"
	"net"
	"testing"
)

func TestNoPortIsGivenTwice(t *testing.T) {
	given := map[int]bool{}
	for range 1000 {
		port := FreePort(t)
		if given[port] {
			t.Fatalf("port %d was given twice", port)
		}
		given[port] = true
	}
}

func TestAPortInUseIsPassedOver(t *testing.T) {
	port := FreePort(t)
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	portsTried.Add(-1)
	if FreePort(t) == port {
		t.Errorf("port %d was given while it is in use", port)
	}
}
