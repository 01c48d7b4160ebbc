package kube

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/yamldoc"
)

// The limits of a saved pod list. A node runs 110 pods by default.
const (
	maxPodListSize = 16 << 20
	// A pod has about 40 list items. Each can take 3 KB to decode, however short it is.
	maxListItems = 25_000
)

// ReadPodList reads the output of kubectl get pods -o json, also as PowerShell
// saves it.
func ReadPodList(name string) ([]corev1.Pod, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxPodListSize+1))
	if err != nil {
		return nil, err
	}
	text := yamldoc.ToUTF8(data)
	if len(data) > maxPodListSize || hasTooManyItems(text) {
		return nil, fmt.Errorf("it is past the limit of %d MiB or %d list items", maxPodListSize>>20, maxListItems)
	}
	var list corev1.PodList
	if err := json.Unmarshal(text, &list); err != nil {
		return nil, fmt.Errorf("it is not a pod list in JSON: %w", err)
	}
	if list.Items == nil {
		return nil, errors.New("it is not a pod list: it has no items")
	}
	for i, pod := range list.Items {
		if pod.Kind != "" && pod.Kind != "Pod" {
			return nil, fmt.Errorf("item %d is a %.40q and not a Pod", i+1, pod.Kind)
		}
	}
	return list.Items, nil
}

// hasTooManyItems counts the items of all lists. What is not JSON is left to the decoder.
func hasTooManyItems(data []byte) bool {
	var open []byte
	items, inString := 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case inString && c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == '[' || c == '{':
			open = append(open, c)
			if c == '[' {
				items++
			}
		case len(open) == 0:
		case c == ']' || c == '}':
			open = open[:len(open)-1]
		case c == ',' && open[len(open)-1] == '[':
			items++
		}
	}
	return items > maxListItems
}
