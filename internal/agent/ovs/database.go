package ovs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"
)

const maskKey = "pmd-cpu-mask"

// ErrChanged says that someone else has written first.
var ErrChanged = errors.New("someone else has just changed the switch's settings")

// Settings are those of the switch as a whole.
type Settings struct {
	// Mask is "" if none is set.
	Mask string
	// Isolates says that a thread with a pinned queue polls no other.
	Isolates bool
}

// Port is an interface of the switch.
type Port struct {
	Name string
	// Node is its NUMA node, or -1.
	Node int
	// Pins holds the CPU of each queue that is pinned.
	Pins map[int]int
}

// column is a map of the database, which travels as ["map", [[key, value], ...]].
type column [][2]string

func (c *column) UnmarshalJSON(data []byte) error {
	var tagged [2]json.RawMessage
	if err := json.Unmarshal(data, &tagged); err != nil {
		return err
	}
	return json.Unmarshal(tagged[1], (*[][2]string)(c))
}

func (c column) String() string {
	// Pairs of strings always encode, and none must give an empty array.
	pairs, _ := json.Marshal(append([][2]string{}, c...))
	return `["map", ` + string(pairs) + `]`
}

func (c column) get(key string) string {
	for _, pair := range c {
		if pair[0] == key {
			return pair[1]
		}
	}
	return ""
}

type row struct {
	Name            string
	Options, Status column
	OtherConfig     column `json:"other_config"`
}

type result struct {
	Rows           []row
	Count          int
	Error, Details string
}

// transact runs one operation.
func transact(ctx context.Context, dir, operation string) (result, error) {
	results, err := call[[]result](ctx, path.Join(dir, "db.sock"), "transact", `["Open_vSwitch", `+operation+`]`)
	if err != nil {
		return result{}, err
	}
	// A commit that fails adds a result of its own.
	for _, r := range results {
		if r.Error != "" {
			return result{}, refusal(r.Error + ": " + r.Details)
		}
	}
	if len(results) == 0 {
		return result{}, refusal("nothing")
	}
	return results[0], nil
}

func readOtherConfig(ctx context.Context, dir string) (column, error) {
	found, err := transact(ctx, dir, `{"op": "select", "table": "Open_vSwitch", "where": [], "columns": ["other_config"]}`)
	if err != nil {
		return nil, err
	}
	if len(found.Rows) == 0 {
		return nil, errors.New("the switch's database has not been set up yet")
	}
	return found.Rows[0].OtherConfig, nil
}

// Settings reads them from the database.
func (Client) Settings(ctx context.Context, dir string) (Settings, error) {
	c, err := readOtherConfig(ctx, dir)
	// The switch ignores the first of these without the second.
	shares := strings.EqualFold(c.get("pmd-rxq-isolate"), "false") && c.get("pmd-rxq-assign") == "group"
	return Settings{Mask: c.get(maskKey), Isolates: !shares}, err
}

// SwapMask replaces one mask by another in one write, or returns ErrChanged. Either may be "", for none.
func (Client) SwapMask(ctx context.Context, dir, from, to string) error {
	was, err := readOtherConfig(ctx, dir)
	if err != nil {
		return err
	}
	if was.get(maskKey) != from {
		return ErrChanged
	}
	var added column
	if to != "" {
		added = column{{maskKey, to}}
	}
	// An insert alone would keep the old value.
	changed, err := transact(ctx, dir, fmt.Sprintf(`{"op": "mutate", "table": "Open_vSwitch", "where": [["other_config", "==", %s]],
		"mutations": [["other_config", "delete", %q], ["other_config", "insert", %s]]}`, was, maskKey, added))
	if err == nil && changed.Count == 0 {
		return ErrChanged
	}
	return err
}

// Ports reads them from the database.
func (Client) Ports(ctx context.Context, dir string) ([]Port, error) {
	found, err := transact(ctx, dir, `{"op": "select", "table": "Interface", "where": [], "columns": ["name", "options", "status", "other_config"]}`)
	var ports []Port
	for _, r := range found.Rows {
		port := Port{Name: r.Name, Node: -1, Pins: parsePins(r.OtherConfig.get("pmd-rxq-affinity"))}
		// These are the keys of a NIC, of a guest's port, and of a dummy one.
		if node, err := strconv.Atoi(cmp.Or(r.Status.get("numa_id"), r.Status.get("numa"), r.Options.get("numa_id"))); err == nil {
			port.Node = node
		}
		ports = append(ports, port)
	}
	return ports, err
}

// parsePins reads a list such as "0:3,1:7".
func parsePins(text string) map[int]int {
	pins := map[int]int{}
	for pin := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == ' ' }) {
		var queue, cpu int
		if _, err := fmt.Sscanf(pin, "%d:%d", &queue, &cpu); err == nil {
			pins[queue] = cpu
		}
	}
	return pins
}
