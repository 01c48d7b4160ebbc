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

// The limits of a saved pod list leave room for 1,000 pods like nova-compute,
// which has about 140 list items. A node runs 110 pods by default. Size alone
// would not bound memory: an item takes up to 3 KB to decode, however short it is.
const (
	maxPodListSize = 128 << 20
	maxPods        = 10_000
	maxListItems   = 250_000
	maxFields      = 1_000_000
)

// ReadPodList reads the output of kubectl get pods -o json, also as PowerShell
// saves it.
func ReadPodList(name string) ([]corev1.Pod, error) {
	data, err := readPodFile(name)
	if err != nil {
		return nil, err
	}
	text := yamldoc.ToUTF8(data)
	if err := checkCounts(text); err != nil {
		return nil, err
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

func readPodFile(name string) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && info.Size() > maxPodListSize {
		return nil, pastLimit(maxPodListSize>>20, "MiB")
	}
	// A pipe does not tell its size.
	data, err := io.ReadAll(io.LimitReader(f, maxPodListSize+1))
	if len(data) > maxPodListSize {
		return nil, pastLimit(maxPodListSize>>20, "MiB")
	}
	return data, err
}

// checkCounts stops at the first limit that text passes. What is not JSON is
// left to the decoder.
func checkCounts(text []byte) error {
	var (
		open                []byte
		pods, items, fields int
		inString            bool
	)
	for i := 0; i < len(text); i++ {
		c := text[i]
		switch {
		case inString && c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == '[' || c == '{':
			open = append(open, c)
		case (c == ']' || c == '}') && len(open) > 0:
			open = open[:len(open)-1]
		}
		if inString || len(open) == 0 || c != '[' && c != '{' && c != ',' {
			continue
		}
		switch {
		case open[len(open)-1] == '{':
			fields++
		case len(open) == 2:
			pods++
		default:
			items++
		}
		switch {
		case pods > maxPods:
			return pastLimit(maxPods, "pods")
		case items > maxListItems:
			return pastLimit(maxListItems, "list items")
		case fields > maxFields:
			return pastLimit(maxFields, "fields")
		}
	}
	return nil
}

func pastLimit(limit int, unit string) error {
	return fmt.Errorf("it is past the limit of %d %s", limit, unit)
}
