package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
)

// parsed is a flag whose text goes through a parser. The empty text stands for
// the default, so that a flag can take back what the file sets.
type parsed[T comparable] struct {
	target   *T
	fallback T
	parse    func(string) (T, error)
	text     string
	kind     string
}

func value[T comparable](target *T, fallback T, parse func(string) (T, error)) *parsed[T] {
	p := &parsed[T]{target: target, fallback: fallback, parse: parse, kind: "string"}
	var zero T
	if *target = fallback; fallback != zero {
		p.text = fmt.Sprint(fallback)
	}
	return p
}

func (p *parsed[T]) String() string { return p.text }
func (p *parsed[T]) Type() string   { return p.kind }

func (p *parsed[T]) Set(text string) (err error) {
	if *p.target, p.text = p.fallback, strings.TrimSpace(text); p.text != "" {
		*p.target, err = p.parse(p.text)
	}
	return err
}

// choice has the first option as its default.
func choice(target *string, options ...string) *parsed[string] {
	return value(target, options[0], func(text string) (string, error) {
		if text = strings.ToLower(text); !slices.Contains(options, text) {
			return "", fmt.Errorf("want one of %s", strings.TrimPrefix(strings.Join(options, ", "), ", "))
		}
		return text, nil
	})
}

func boolean(target *bool) *parsed[bool] {
	p := value(target, false, parseBool)
	p.kind = "bool"
	return p
}

// optionalBoolean is nil unless it is given.
func optionalBoolean(target **bool) *parsed[*bool] {
	p := value(target, nil, func(text string) (*bool, error) {
		b, err := parseBool(text)
		return &b, err
	})
	p.kind = "bool"
	return p
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, errors.New("want true or false")
}

// isOff also takes false, which a tool that reads YAML 1.1 makes of off.
func isOff(text string) bool {
	isOn, err := parseBool(text)
	return err == nil && !isOn
}

func duration(least time.Duration) func(string) (time.Duration, error) {
	return func(text string) (time.Duration, error) {
		d, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
		if err != nil || d < least || d > 24*time.Hour {
			return 0, fmt.Errorf("want a time with its unit, such as 30s, from %s to 24h", least)
		}
		return d, nil
	}
}

func atLeast(least int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(strings.TrimSpace(text))
		if err != nil || n < least {
			return 0, fmt.Errorf("want a whole number of at least %d", least)
		}
		return n, nil
	}
}

// codes is the value of --override.
type codes struct{ target *code.Overrides }

func (c *codes) String() string { return strings.Join(*c.target, ",") }
func (c *codes) Type() string   { return "strings" }

func (c *codes) Set(text string) error {
	for _, name := range words(text) {
		if !slices.Contains(code.Overridable(), name) {
			return fmt.Errorf("only these findings can be overridden, each by its name: %s", strings.Join(code.Overridable(), ", "))
		}
		*c.target = append(*c.target, name)
	}
	return nil
}

// words splits a list at commas and spaces, in lower case.
func words(text string) []string {
	return strings.Fields(strings.ToLower(strings.ReplaceAll(text, ",", " ")))
}
