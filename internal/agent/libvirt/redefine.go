package libvirt

import (
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	virt "github.com/digitalocean/go-libvirt"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// Redefine gives a running guest's stored definition, by which a soft reboot starts it, the cpuset that to returns for its present one.
// It moves the definition's pins likewise, and removes those that then say no more than the cpuset.
// A guest that does not run, or has no stored definition, is no error.
func Redefine(ctx context.Context, socket, uuid string, to func(now cpuset.CPUSet) cpuset.CPUSet) error {
	return withGuest(ctx, socket, uuid, func(client *virt.Libvirt, id virt.UUID, hostCPUs int) error {
		before, err := lookUp(client, id)
		if err != nil || !before.isDefined || before.domain.ID < 0 {
			return err
		}
		read := func() (string, error) {
			return client.DomainGetXMLDesc(before.domain, virt.DomainXMLInactive|virt.DomainXMLSecure)
		}
		text, err := read()
		if err != nil {
			return fmt.Errorf("read its definition: %w", err)
		}
		edited, err := withCPUs(text, firstCPUs(hostCPUs), to)
		if err != nil || edited == text {
			return err
		}
		// Libvirt has no call that replaces a definition only if it is unchanged. Nova stops a guest before it defines or deletes it.
		again, unread := read()
		after, err := lookUp(client, id)
		if err := cmp.Or(unread, err); err != nil {
			return err
		}
		if again != text || after != before {
			return errors.New("something else has just changed it")
		}
		if _, err := client.DomainDefineXML(edited); err != nil {
			return fmt.Errorf("store its definition: %w", err)
		}
		return nil
	})
}

// placement is an element of a definition that names CPUs.
type placement struct {
	// from and to are where its start tag lies in the text.
	from, to int64
	cpus     cpuset.CPUSet
}

// cpusetAttribute matches the end of a start tag too, for an element without that attribute. Libvirt itself has printed the text.
var cpusetAttribute = regexp.MustCompile(` cpuset=('[^']*'|"[^"]*")|(/?>)$`)

// withCPUs changes nothing else of the text. All are the CPUs of a guest without a cpuset.
func withCPUs(text string, all cpuset.CPUSet, to func(cpuset.CPUSet) cpuset.CPUSet) (string, error) {
	found, err := findPlacements(text, all)
	if err != nil {
		return "", fmt.Errorf("read its definition: %w", err)
	}
	var edited strings.Builder
	var copied int64
	unpinned := to(found[0].cpus)
	for i, p := range found {
		tag := text[p.from:p.to]
		switch next := to(p.cpus); {
		case next.IsEmpty():
			return "", fmt.Errorf("its threads on CPUs %s would have no CPU left", p.cpus)
		case i > 0 && next.Equals(unpinned):
			tag = ""
		case !next.Equals(p.cpus):
			at := cpusetAttribute.FindStringSubmatchIndex(tag)
			tag = tag[:at[0]] + string(cpusetAttribute.ExpandString(nil, " cpuset='"+next.String()+"'$2", tag, at)) + tag[at[1]:]
		}
		edited.WriteString(text[copied:p.from] + tag)
		copied = p.to
	}
	return edited.String() + text[copied:], nil
}

// findPlacements returns the element vcpu, and then the pins, which libvirt prints after it and without content.
func findPlacements(text string, all cpuset.CPUSet) ([]placement, error) {
	wanted := []string{"/domain/vcpu", "/domain/cputune/vcpupin", "/domain/cputune/emulatorpin", "/domain/cputune/iothreadpin"}
	var found []placement
	decoder, within := xml.NewDecoder(strings.NewReader(text)), "/"
	for {
		from := decoder.InputOffset()
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) && len(found) > 0 {
			return found, nil
		} else if err != nil {
			return nil, err
		}
		switch element := token.(type) {
		case xml.EndElement:
			within = path.Dir(within)
		case xml.StartElement:
			within = path.Join(within, element.Name.Local)
			if !slices.Contains(wanted, within) {
				continue
			}
			p := placement{from, decoder.InputOffset(), all}
			if i := slices.IndexFunc(element.Attr, func(a xml.Attr) bool { return a.Name.Local == "cpuset" }); i >= 0 {
				p.cpus, err = cpupool.ParseList(element.Attr[i].Value)
				if err != nil {
					return nil, err
				}
			}
			found = append(found, p)
		}
	}
}
