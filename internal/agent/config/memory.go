package config

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"

	"go.yaml.in/yaml/v3"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
)

// Memory is the keys memory and hugePages, at the top of the file or in a profile.
type Memory struct {
	// Shares is nil if the key memory is missing, or IsOff. Pages is nil without hugePages.
	Shares *ram.Request
	IsOff  bool
	Pages  []ram.PageRequest
}

// Request returns the split that is written, or nil.
func (m Memory) Request() *ram.Request {
	if m.Shares == nil {
		return nil
	}
	request := *m.Shares
	request.Pages = m.Pages
	return &request
}

// checkPages finds a hugePages key that no node would go by.
func (c *Config) checkPages() error {
	const needsSplit = "hugePages is part of the memory split, and memory is off"
	isUsed := !c.Memory.IsOff
	for _, p := range c.Profiles {
		isOff := c.Top().Under(p).Memory.IsOff
		if len(p.Memory.Pages) > 0 && isOff {
			return fmt.Errorf("profile %.60q: %s", p.Name, needsSplit)
		}
		isUsed = isUsed || !isOff
	}
	if len(c.Memory.Pages) > 0 && !isUsed {
		return errors.New(needsSplit)
	}
	return nil
}

func (m *Memory) parseShares(n *yaml.Node) error {
	if n = cmp.Or(n.Alias, n); n.Kind == yaml.ScalarNode {
		m.IsOff = isOff(n.Value)
		if !m.IsOff {
			return errors.New("want off, or shares as in {platform: 8Gi, default: 24Gi, vm: rest}")
		}
		return nil
	}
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
