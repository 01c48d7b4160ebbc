package config

import (
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/yamldoc"
)

// These bound the memory that a file takes.
const (
	maxPools  = 64
	maxListed = 8192
)

func parsePools(n *yaml.Node) ([]cpupool.Request, error) {
	if len(yamldoc.Entries(n)) > maxPools {
		return nil, fmt.Errorf("there are more pools than the limit of %d", maxPools)
	}
	var requests []cpupool.Request
	listed := 0
	err := each(n, func(name string, value *yaml.Node) error {
		if listed > maxListed {
			return errors.New("the pools before it list more CPUs than a machine can have")
		}
		r, err := parseRequest(name, value)
		requests, listed = append(requests, r), listed+r.CPUs.Size()
		return err
	})
	return requests, err
}

// parseRequest leaves the role empty unless the pool gives one.
func parseRequest(name string, n *yaml.Node) (cpupool.Request, error) {
	r := cpupool.Request{Name: name}
	ways, per := 0, ""
	cpus := oneOrMany(func(text string) (err error) {
		ways++
		switch strings.ToLower(text) {
		case "rest":
			r.Rest = true
		case "isolated":
			r.Isolated = true
		default:
			r.CPUs, err = cpupool.ParseList(text)
			if err == nil && r.CPUs.IsEmpty() {
				err = errors.New("it lists no CPU")
			}
		}
		return err
	})
	if n.Kind != yaml.MappingNode {
		err := cpus(n)
		return r, err
	}
	err := fields{
		"cpus": cpus,
		"role": scalar(func(text string) (err error) { r.Role, err = cpupool.ParseRole(text); return err }),
		"per":  scalar(func(text string) error { return choice(&per, "numa", "machine").Set(text) }),
		"cores": scalar(func(text string) (err error) {
			ways++
			r.Cores, err = atLeast(1)(text)
			return err
		}),
		"percent": scalar(func(text string) (err error) {
			ways++
			r.Percent, err = atLeast(1)(strings.TrimSuffix(text, "%"))
			if err != nil || r.Percent > 100 {
				return errors.New("want a whole number from 1 to 100")
			}
			return nil
		}),
	}.parse(n)
	r.PerMachine = per == "machine"
	switch {
	case err != nil:
		return r, err
	case ways != 1:
		return r, errors.New("a pool needs exactly one of cpus, cores and percent")
	case per != "" && r.Cores+r.Percent == 0:
		return r, errors.New("per goes with cores or percent")
	}
	return r, nil
}
