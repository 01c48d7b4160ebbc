package config

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
)

// Proposal is the file of the name ProposalName, as it was read.
type Proposal struct {
	// Data is nil if the file is missing, or cannot be read.
	Data []byte

	unread error
	loader Loader
}

// ProposalPath returns where the proposal is looked for: on the host if Path is "", and else on this machine.
func (l *Loader) ProposalPath() string { return beside(cmp.Or(l.Path, DefaultPath)) }

func beside(config string) string { return filepath.Join(filepath.Dir(config), ProposalName) }

// ReadProposal reads the proposed config.
func (l *Loader) ReadProposal() Proposal {
	p := Proposal{loader: Loader{Host: l.Host, Path: l.ProposalPath(), Given: l.Given}}
	if l.Copy != "" || l.Path == "" {
		p.Data, p.unread = l.Host.ReadInput(beside(cmp.Or(l.Copy, DefaultPath)))
	} else {
		p.Data, p.unread = l.Host.ReadLocalInput(l.ProposalPath())
	}
	return p
}

// Exists reports whether there is a file, be it readable or not.
func (p Proposal) Exists() bool {
	return p.Data != nil || p.unread != nil && !errors.Is(p.unread, fs.ErrNotExist)
}

// Load is Loader.Load for the proposed config, which flags and the environment beat as they do the config.
func (p Proposal) Load() (*Config, error) {
	c, err := p.loader.parse(p.Data, p.unread)
	if err == nil && c.IsBlank {
		err = p.loader.Lost(c)
	}
	return c, err
}
