package yamldoc

import (
	"errors"

	"go.yaml.in/yaml/v3"
)

// The errors of Budget.Spend.
var (
	ErrTooDeep  = errors.New("nested too deeply")
	ErrTooLarge = errors.New("too large with its aliases written out")
)

// Budget bounds the work that documents cause once their aliases are followed. A few
// lines of YAML can stand for billions of values, or contain themselves.
type Budget struct {
	// Depth is how many levels may lie beneath a node that is given to Spend.
	Depth int
	// Left is what may still be spent.
	Left int
	// Cost is the price of one node, without its children. Aliased says that it was reached through an alias.
	Cost func(n *yaml.Node, aliased bool) int
}

// Spend pays for a node and all beneath it. With an error, it returns the line at which it gave up.
func (b *Budget) Spend(n *yaml.Node) (line int, err error) { return b.spend(n, 0, false) }

func (b *Budget) spend(n *yaml.Node, depth int, aliased bool) (line int, err error) {
	aliased = aliased || n.Kind == yaml.AliasNode
	n = resolve(n)
	b.Left -= b.Cost(n, aliased)
	switch {
	case b.Left < 0:
		return n.Line, ErrTooLarge
	case depth > b.Depth:
		return n.Line, ErrTooDeep
	}
	for _, child := range n.Content {
		if line, err := b.spend(child, depth+1, aliased); err != nil {
			return line, err
		}
	}
	return 0, nil
}
