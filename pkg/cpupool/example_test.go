package cpupool_test

import (
	"fmt"
	"os"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

func Example() {
	topology, err := cpupool.ReadTopology(os.DirFS("../../examples/host"))
	if err != nil {
		panic(err)
	}
	pools, _ := cpupool.ParseFacts("pools.json", []byte(`{"platform": "0,8", "default": "1-3,9-11", "vm": "4-7,12-15"}`), topology)
	layout, findings := cpupool.Resolve(topology, pools, cpupool.Options{KubeReserved: 500})
	fmt.Println(layout.Reservation.SystemReserved, len(findings))
	// Output: 9500m 0
}

func ExampleAllocate() {
	topology, err := cpupool.ReadTopology(os.DirFS("../../examples/host"))
	if err != nil {
		panic(err)
	}
	pools, _ := cpupool.Allocate(topology, []cpupool.Request{
		{Name: "host", Role: cpupool.RolePlatform, Cores: 1},
		{Name: "guests", Role: cpupool.RoleVM, Percent: 50},
	})
	for _, pool := range pools {
		fmt.Println(pool.Name, pool.CPUs)
	}
	// Output:
	// host 0,4,8,12
	// guests 2-3,6-7,10-11,14-15
	// default 1,5,9,13
}
