package config

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/labels"
)

// DefaultSoak is the Soak of a canary that gives none.
const DefaultSoak = 10 * time.Minute

// Canary names the nodes that get a new config first.
type Canary struct {
	NodeLabels labels.Set
	// Soak is how long each of them must have run the config, healthy, before any other node starts on it.
	Soak time.Duration
}

// Matches reports whether a Node with these labels is a canary.
func (c *Canary) Matches(nodeLabels labels.Set) bool {
	return c.NodeLabels.AsSelectorPreValidated().Matches(nodeLabels)
}

func (c *Config) parseCanary(n *yaml.Node) error {
	canary := &Canary{NodeLabels: labels.Set{}, Soak: DefaultSoak}
	err := fields{
		"nodeLabels": nodeLabels(canary.NodeLabels),
		"soak":       scalar(func(text string) (err error) { canary.Soak, err = duration(0)(text); return err }),
	}.parse(n)
	if err != nil {
		return err
	}
	if len(canary.NodeLabels) == 0 {
		return errors.New("it needs nodeLabels, to choose the nodes that go first")
	}
	// The labels become a selector for the API server, in which a comma would start another.
	if _, err := labels.ValidatedSelectorFromSet(canary.NodeLabels); err != nil {
		cause, _, _ := strings.Cut(err.Error(), " (e.g.")
		return fmt.Errorf("no Node can have such a label: %.300s", cause)
	}
	c.Canary = canary
	return nil
}

func nodeLabels(into map[string]string) func(*yaml.Node) error {
	return func(n *yaml.Node) error {
		return each(n, func(key string, value *yaml.Node) error {
			return scalar(func(text string) error { into[key] = text; return nil })(value)
		})
	}
}
