package loader

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// parseDump reads the JSON that kubelet logs once its configuration is loaded.
// That uses Go's field names, which Result shares.
func parseDump(log string) (Result, error) {
	_, dump, ok := strings.Cut(log, `"KubeletConfiguration" configuration=<`)
	if !ok {
		return Result{}, nil
	}
	r := Result{Accepted: true}
	if err := json.NewDecoder(strings.NewReader(dump)).Decode(&r); err != nil {
		return Result{}, fmt.Errorf("read the configuration in the log: %w", err)
	}
	for _, m := range []*map[string]string{&r.SystemReserved, &r.KubeReserved, &r.CPUManagerPolicyOptions} {
		if len(*m) == 0 {
			*m = nil
		}
	}
	return r, nil
}

var (
	nodeConfigLine = regexp.MustCompile(`nodeConfig=.* ReservedSystemCPUs:(\S*) .* KubeReserved:map\[(.*?)\] SystemReserved:map\[(.*?)\]` +
		`.* ExperimentalCPUManagerPolicy:(\S*) ExperimentalCPUManagerPolicyOptions:map\[(.*?)\]`)
	quantityEntry = regexp.MustCompile(`(\S+):\{i:\{value:(\d+) scale:(-?\d+)\} d:\{Dec:(\S+)\} s:\S* Format:(\w+)\}`)
)

// parseNodeConfig reads the Go struct that Oldest, whose dump is empty, logs as
// it builds its container manager.
func parseNodeConfig(log string) (Result, error) {
	if !strings.Contains(log, "nodeConfig=") {
		return Result{}, nil
	}
	m := nodeConfigLine.FindStringSubmatch(log)
	if m == nil {
		return Result{}, fmt.Errorf("the nodeConfig line does not match %s", nodeConfigLine)
	}
	r := Result{Accepted: true, ReservedSystemCPUs: m[1], CPUManagerPolicy: m[4]}
	var kubeErr, systemErr error
	r.KubeReserved, kubeErr = parseQuantities(m[2])
	r.SystemReserved, systemErr = parseQuantities(m[3])
	for option := range strings.FieldsSeq(m[5]) {
		name, value, _ := strings.Cut(option, ":")
		r.CPUManagerPolicyOptions = with(r.CPUManagerPolicyOptions, name, value)
	}
	return r, cmp.Or(kubeErr, systemErr)
}

func parseQuantities(entries string) (map[string]string, error) {
	var quantities map[string]string
	for _, m := range quantityEntry.FindAllStringSubmatch(entries, -1) {
		name, number, format := m[1], m[4], resource.Format(m[5])
		if number == "<nil>" {
			number = m[2] + "e" + m[3]
		}
		q, err := resource.ParseQuantity(number)
		if err != nil {
			return nil, fmt.Errorf("%s in the nodeConfig line: %w", name, err)
		}
		quantities = with(quantities, name, resource.NewDecimalQuantity(*q.AsDec(), format).String())
	}
	return quantities, nil
}

func with(m map[string]string, key, value string) map[string]string {
	if m == nil {
		m = map[string]string{}
	}
	m[key] = value
	return m
}
