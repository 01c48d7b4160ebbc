package kubeletcfg_test

import (
	"fmt"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

func ExampleEdit() {
	file := "systemReserved:  # for the host\n    memory: 4Gi\n\nmaxPods: 110\n"
	edited, _ := kubeletcfg.Edit([]byte(file), kubeletcfg.Assignment{Key: kubeletcfg.SystemReservedCPU, Value: "9"})
	fmt.Print(string(edited))
	// Output:
	// systemReserved:  # for the host
	//     memory: 4Gi
	//     cpu: "9"
	//
	// maxPods: 110
}

func ExampleLoad() {
	config, _ := kubeletcfg.Load(kubeletcfg.Sources{
		Main: &kubeletcfg.File{Path: "config.yaml", Data: []byte(kubeletcfg.Header + `systemReserved: {cpu: "9"}`)},
		Args: kubeletcfg.Args{"--system-reserved=memory=2Gi"},
	})
	fmt.Printf("%+v\n", config.Get(kubeletcfg.SystemReservedCPU))
	// Output: {Value: Origin:--system-reserved}
}
