package kubeletfacts

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"slices"
	"strconv"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// Parser is kubeletcfg with a memory. Each look at a node asks the same questions
// about the same few files, and parsing them is most of what a look costs.
type Parser struct {
	// Limit is how many answers of each kind it keeps.
	Limit int

	loads   map[key]answer[*kubeletcfg.Config]
	renders map[key]answer[[]byte]
	edits   map[key]edited
}

type key [sha256.Size]byte

// An answer is shared by all who get it, and must not be changed.
type answer[T any] struct {
	value T
	found finding.List
}

type edited struct {
	data []byte
	err  error
}

// question is all that an answer depends on.
type question []byte

// add puts the length first, so that two questions never run together.
func (q question) add(texts ...string) question {
	for _, text := range texts {
		q = append(binary.AppendUvarint(q, uint64(len(text))), text...)
	}
	return binary.AppendUvarint(q, math.MaxUint32)
}

func (q question) addFiles(files ...kubeletcfg.File) question {
	for _, f := range files {
		q = q.add(f.Path, string(f.Data))
	}
	return q.add()
}

func (q question) addKeys(keys []kubeletcfg.Assignment) question {
	for _, a := range keys {
		q = q.add(string(a.Key), a.Value)
	}
	return q.add()
}

func recall[T any](answers *map[key]T, limit int, q question, work func() T) T {
	k := sha256.Sum256(q)
	known, ok := (*answers)[k]
	if !ok {
		if *answers == nil || len(*answers) >= limit {
			*answers = map[key]T{}
		}
		known = work()
		(*answers)[k] = known
	}
	return known
}

// Load is kubeletcfg.Load.
func (p *Parser) Load(s kubeletcfg.Sources) (*kubeletcfg.Config, finding.List) {
	q := question{}.add(string(s.Version)).add(s.Args...).addFiles(s.DropIns...)
	if s.Main != nil {
		q = q.addFiles(*s.Main)
	}
	a := recall(&p.loads, p.Limit, q, func() answer[*kubeletcfg.Config] {
		c, found := kubeletcfg.Load(s)
		return answer[*kubeletcfg.Config]{c, slices.Clip(found)}
	})
	return a.value, a.found
}

// LoadAlone loads one file, without drop-ins or flags.
func (p *Parser) LoadAlone(data []byte) *kubeletcfg.Config {
	c, _ := p.Load(kubeletcfg.Sources{Main: &kubeletcfg.File{Data: data}})
	return c
}

// Render is kubeletcfg.Render.
func (p *Parser) Render(t kubeletcfg.Template) ([]byte, finding.List) {
	q := question{}.add(string(t.Version), strconv.FormatBool(t.JSON)).addFiles(t.Layers...).addKeys(t.Set)
	a := recall(&p.renders, p.Limit, q, func() answer[[]byte] {
		data, found := kubeletcfg.Render(t)
		return answer[[]byte]{data, slices.Clip(found)}
	})
	return a.value, a.found
}

// Edit is kubeletcfg.Edit.
func (p *Parser) Edit(data []byte, keys []kubeletcfg.Assignment) ([]byte, error) {
	e := recall(&p.edits, p.Limit, question{}.add("edit", string(data)).addKeys(keys), func() edited {
		after, err := kubeletcfg.Edit(data, keys...)
		return edited{after, err}
	})
	return e.data, e.err
}

// Undo is kubeletcfg.Undo.
func (p *Parser) Undo(before, after, current []byte) ([]byte, error) {
	e := recall(&p.edits, p.Limit, question{}.add("undo", string(before), string(after), string(current)), func() edited {
		undone, err := kubeletcfg.Undo(before, after, current)
		return edited{undone, err}
	})
	return e.data, e.err
}
