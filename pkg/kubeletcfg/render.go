package kubeletcfg

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/kubelet/config/v1beta1"
	sigsjson "sigs.k8s.io/json"
	sigsyaml "sigs.k8s.io/yaml"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/yamldoc"
)

// base spells out the safe settings, so that a rendered file shows them.
const base = Header + `
authentication: {anonymous: {enabled: false}, webhook: {enabled: true}}
authorization: {mode: Webhook}
`

// Template describes a whole config file.
type Template struct {
	// Layers are parts of a KubeletConfiguration. Each is laid over the ones
	// before it: maps merge, lists are replaced, and null removes a key.
	Layers []File
	// Set has the last word.
	Set []Assignment
	// Version is that of the kubelet that will read the file.
	Version Version
	// JSON asks for JSON instead of YAML.
	JSON bool
}

// Render returns the file, or nil if a finding is an error. A feature gate that
// the version would reject is left out, with a warning.
func Render(t Template) ([]byte, finding.List) {
	var found finding.List
	doc := newObject()
	for _, layer := range append([]File{{Path: "the defaults", Data: []byte(base)}}, t.Layers...) {
		over, err := parseTree(layer.Data, layer.Path)
		if err == nil {
			err = checkLayer(over)
		}
		if err != nil {
			found = append(found, finding.Error("template-invalid", layer.Path+": "+err.Error(),
				"Write it as in a KubeletConfiguration; letter case and quotes matter there."))
			continue
		}
		doc = doc.merged(over, nil)
	}
	for _, a := range t.Set {
		doc = doc.with(a.Key.path(), a.tree())
	}
	for _, name := range doc.at("featureGates").keys() {
		gate := doc.at("featureGates", name)
		if cause := rejectedGate(t.Version, name, gate); cause != "" {
			doc = doc.with([]string{"featureGates", name}, nil)
			found = append(found, finding.Warning("gate-dropped", gate.origin+": "+cause+", so it is left out",
				"Remove it once no node runs a kubelet that needs it."))
		}
	}
	if len(doc.at("featureGates").keys()) == 0 {
		doc = doc.with([]string{"featureGates"}, nil)
	}
	if mode := doc.at("authorization", "mode"); mode.text() == "AlwaysAllow" {
		found = append(found, finding.Warning("always-allow",
			mode.origin+": authorization.mode AlwaysAllow lets every client that kubelet can authenticate run commands in any pod",
			"Set authorization.mode to Webhook."))
	}
	data, err := format(doc, t.JSON)
	if err != nil {
		found = append(found, finding.From(err, "template-invalid", "Correct the kubelet section of the agent's config."))
	}
	if len(found.Errors()) > 0 {
		return nil, found
	}
	return data, found
}

// checkLayer is stricter than kubelet, which would ignore a misspelt key.
func checkLayer(layer *tree) error {
	if err := checkTypes(layer); err != nil {
		return err
	}
	unknown, err := sigsjson.UnmarshalStrict([]byte(layer.json()), &v1beta1.KubeletConfiguration{}, sigsjson.DisallowUnknownFields)
	if err != nil || len(unknown) == 0 {
		return err
	}
	var faults []string
	for _, fault := range unknown {
		text := fault.Error()
		if right := fieldName(strings.Trim(strings.TrimPrefix(text, "unknown field"), ` "`)); right != "" {
			text += fmt.Sprintf(" (kubelet spells it %s)", right)
		}
		faults = append(faults, text)
	}
	return errors.New(strings.Join(faults, "; "))
}

func format(doc *tree, asJSON bool) ([]byte, error) {
	if err := checkHeader(doc); err != nil {
		return nil, err
	}
	if asJSON {
		var out bytes.Buffer
		err := json.Indent(&out, []byte(doc.json()+"\n"), "", "  ")
		return out.Bytes(), err
	}
	rest := doc.with([]string{"apiVersion"}, nil).with([]string{"kind"}, nil)
	if len(rest.fields) == 0 {
		return []byte(Header), nil
	}
	// JSONToYAML parses its input as YAML, in which a long key needs a marker.
	top, err := yamldoc.ParseJSON([]byte(rest.json()))
	if err != nil {
		return nil, err
	}
	flow, err := yaml.Marshal(top)
	if err != nil {
		return nil, err
	}
	body, err := sigsyaml.JSONToYAML(flow)
	return append([]byte(Header), body...), err
}
