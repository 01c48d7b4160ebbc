package config

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
)

// Memory is the keys memory and hugePages, at the top of the file or in a profile.
type Memory struct {
	// Shares is nil without the key memory, and Pages without hugePages.
	Shares *ram.Request
	Pages  []ram.PageRequest
}

// MemoryFor returns the split for a profile, or for "" that of the top level. It is nil if there is
// none. Each key that a profile has replaces the one at the top.
func (c *Config) MemoryFor(profile string) *ram.Request {
	m := c.Memory
	if i := slices.IndexFunc(c.Profiles, func(p Profile) bool { return p.Name == profile }); i >= 0 {
		own := c.Profiles[i].Memory
		m.Shares = cmp.Or(own.Shares, m.Shares)
		if own.Pages != nil {
			m.Pages = own.Pages
		}
	}
	if m.Shares == nil {
		return nil
	}
	request := *m.Shares
	request.Pages = m.Pages
	return &request
}

// SplitsMemory reports whether the config has a split for any node.
func (c *Config) SplitsMemory() bool {
	return c.Memory.Shares != nil || slices.ContainsFunc(c.Profiles, func(p Profile) bool { return p.Memory.Shares != nil })
}

func (c *Config) checkPages() error {
	const needsMemory = "hugePages is part of the memory split, so it needs the key memory too"
	for _, p := range c.Profiles {
		if len(p.Memory.Pages) > 0 && c.MemoryFor(p.Name) == nil {
			return fmt.Errorf("profile %.60q: %s", p.Name, needsMemory)
		}
	}
	if len(c.Memory.Pages) > 0 && !c.SplitsMemory() {
		return errors.New(needsMemory)
	}
	return nil
}

func (m *Memory) parseShares(n *yaml.Node) error {
	m.Shares = &ram.Request{}
	share := func(target *ram.Share) func(*yaml.Node) error {
		return scalar(func(text string) (err error) { *target, err = ram.ParseShare(text); return err })
	}
	err := fields{"platform": share(&m.Shares.Platform), "default": share(&m.Shares.Default), "vm": share(&m.Shares.VM)}.parse(n)
	return cmp.Or(err, m.Shares.Check())
}

// These are far above the page sizes that a machine has, and the pages that fit into one.
const (
	maxPageSizes = 16
	maxPages     = 1 << 26
)

func (m *Memory) parsePages(n *yaml.Node) error {
	m.Pages = []ram.PageRequest{}
	add := func(n *yaml.Node) error {
		sizes := []*yaml.Node{n}
		if n.Kind == yaml.SequenceNode {
			sizes = n.Content
		}
		if len(sizes) > maxPageSizes {
			return fmt.Errorf("there are more sizes than the limit of %d", maxPageSizes)
		}
		for _, size := range sizes {
			p, err := parsePageRequest(cmp.Or(size.Alias, size))
			if err != nil {
				return err
			}
			m.Pages = append(m.Pages, p)
		}
		return nil
	}
	return fields{"dpdk": add, "default": add}.parse(n)
}

func parsePageRequest(n *yaml.Node) (ram.PageRequest, error) {
	p := ram.PageRequest{PerNode: -1}
	err := fields{
		"size": scalar(func(text string) (err error) {
			p.Size, err = ram.ParseSize(text)
			if err == nil && (p.Size < 64*ram.KiB || p.Size > 16*ram.GiB || bits.OnesCount64(uint64(p.Size)) != 1) {
				err = errors.New("want the size of a huge page, such as 2Mi or 1Gi")
			}
			return err
		}),
		"perNode": scalar(func(text string) error {
			count, err := atLeast(0)(text)
			if count > maxPages {
				return fmt.Errorf("it is more than the limit of %d pages", maxPages)
			}
			p.PerNode = int64(count)
			return err
		}),
	}.parse(n)
	if err == nil && (p.Size == 0 || p.PerNode < 0) {
		err = errors.New("it needs size and perNode, as in {size: 1Gi, perNode: 2}")
	}
	return p, err
}
