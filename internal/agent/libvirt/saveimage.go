package libvirt

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"regexp"

	virt "github.com/digitalocean/go-libvirt"
	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// saveImage is the XML in the managed save image of a suspended guest. The guest
// resumes by that and not by its definition, and no call pins a thread in it.
type saveImage struct {
	client   *virt.Libvirt
	domain   virt.Domain
	hostCPUs int
}

func (saveImage) String() string { return "its managed save image" }

// text includes the console's password, which writing it back would otherwise drop.
func (s saveImage) text() (string, error) {
	return s.client.DomainManagedSaveGetXMLDesc(s.domain, virt.DomainXMLSecure)
}

func (s saveImage) read() ([]pin, error) {
	text, err := s.text()
	if err != nil {
		return nil, err
	}
	return pinsInXML(text, firstCPUs(s.hostCPUs))
}

func (s saveImage) write(changed []pin) error {
	text, err := s.text()
	if err != nil {
		return err
	}
	text, err = withPins(text, changed)
	if err != nil {
		return err
	}
	return s.client.DomainManagedSaveDefineXML(s.domain, virt.OptString{text}, 0)
}

// domainXML is what a domain's XML says of threads and their CPUs.
type domainXML struct {
	VCPU struct {
		Count uint32 `xml:",chardata"`
		CPUs  string `xml:"cpuset,attr"`
	} `xml:"vcpu"`
	IOThreadCount uint32 `xml:"iothreads"`
	IOThreads     []struct {
		ID uint32 `xml:"id,attr"`
	} `xml:"iothreadids>iothread"`
	VCPUPins     []pinXML `xml:"cputune>vcpupin"`
	EmulatorPin  pinXML   `xml:"cputune>emulatorpin"`
	IOThreadPins []pinXML `xml:"cputune>iothreadpin"`
}

type pinXML struct {
	VCPU     uint32 `xml:"vcpu,attr"`
	IOThread uint32 `xml:"iothread,attr"`
	CPUs     string `xml:"cpuset,attr"`
}

func (d domainXML) threads() []thread {
	var threads []thread
	for id := range d.VCPU.Count {
		threads = append(threads, thread{virtualCPU, id})
	}
	threads = append(threads, thread{kind: emulator})
	for _, listed := range d.IOThreads {
		threads = append(threads, thread{ioThread, listed.ID})
	}
	// libvirt lists all I/O threads or none. Unlisted ones count from 1.
	if len(d.IOThreads) == 0 {
		for i := range d.IOThreadCount {
			threads = append(threads, thread{ioThread, i + 1})
		}
	}
	return threads
}

// pinsInXML gives a thread without a pin the cpuset of <vcpu>, or else all CPUs.
func pinsInXML(text string, all cpuset.CPUSet) ([]pin, error) {
	var d domainXML
	if err := xml.Unmarshal([]byte(text), &d); err != nil {
		return nil, err
	}
	own := map[thread]string{{kind: emulator}: d.EmulatorPin.CPUs}
	for _, p := range d.VCPUPins {
		own[thread{virtualCPU, p.VCPU}] = p.CPUs
	}
	for _, p := range d.IOThreadPins {
		own[thread{ioThread, p.IOThread}] = p.CPUs
	}
	var pins []pin
	for _, t := range d.threads() {
		cpus, err := cpupool.ParseList(cmp.Or(own[t], d.VCPU.CPUs, all.String()))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", t, err)
		}
		pins = append(pins, pin{t, cpus})
	}
	return pins, nil
}

// withPins edits the text, since encoding/xml cannot write back what it does not
// know. It relies on libvirt's own layout: one element a line, indented by two
// spaces a level, which also tells these elements from any in <metadata>.
func withPins(text string, changed []pin) (string, error) {
	tune := regexp.MustCompile(`(?m)^  <cputune>\n`)
	if !tune.MatchString(text) {
		text = regexp.MustCompile(`(?m)^</domain>`).ReplaceAllString(text, "  <cputune>\n  </cputune>\n$0")
	}
	if !tune.MatchString(text) {
		return "", errors.New("the XML is not laid out as libvirt writes it")
	}
	for _, p := range changed {
		start := "    <" + pinElement(p.thread) + " cpuset="
		text = regexp.MustCompile(`(?m)^`+start+`.*\n`).ReplaceAllString(text, "")
		text = tune.ReplaceAllString(text, "${0}"+start+"'"+p.cpus.String()+"'/>\n")
	}
	return text, nil
}

func pinElement(t thread) string {
	switch t.kind {
	case virtualCPU:
		return fmt.Sprintf("vcpupin vcpu='%d'", t.id)
	case ioThread:
		return fmt.Sprintf("iothreadpin iothread='%d'", t.id)
	default:
		return "emulatorpin"
	}
}
