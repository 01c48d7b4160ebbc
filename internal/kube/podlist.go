package kube

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	corev1 "k8s.io/api/core/v1"
)

// The limits of a saved pod list. A node runs 110 pods by default.
const (
	maxPodListSize = 16 << 20
	maxPods        = 5000
	// A pod's lists are of large structs, so a small "{}" costs much memory.
	maxObjects = 100_000
)

// ReadPodList reads the output of kubectl get pods -o json, also as PowerShell
// saves it.
func ReadPodList(name string) ([]corev1.Pod, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(bufio.NewReader(f), unicode.BOMOverride(transform.Nop)), maxPodListSize+1))
	switch {
	case err != nil:
		return nil, err
	case len(data) > maxPodListSize || bytes.Count(data, []byte("{"))-bytes.Count(data, []byte(`": {}`)) > maxObjects:
		return nil, fmt.Errorf("it is past the limit of %d MiB or %d objects", maxPodListSize>>20, maxObjects)
	}
	var list struct {
		Items *[]json.RawMessage `json:"items"`
	}
	if err := json.Unmarshal(data, &list); err != nil {
		return nil, fmt.Errorf("it is not a pod list in JSON: %w", err)
	}
	if list.Items == nil {
		return nil, errors.New("it is not a pod list: it has no items")
	}
	if len(*list.Items) > maxPods {
		return nil, fmt.Errorf("it holds more than the limit of %d pods", maxPods)
	}
	pods := make([]corev1.Pod, len(*list.Items))
	for i, item := range *list.Items {
		if err := json.Unmarshal(item, &pods[i]); err != nil {
			return nil, fmt.Errorf("item %d: %w", i+1, err)
		}
		if kind := pods[i].Kind; kind != "" && kind != "Pod" {
			return nil, fmt.Errorf("item %d is a %.40q and not a Pod", i+1, kind)
		}
	}
	return pods, nil
}
