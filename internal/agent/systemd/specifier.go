package systemd

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// specifiers expands %n and its like for one unit of the system's manager.
type specifiers struct {
	host *host.Host
	unit string
}

var errNoSpecifier = errors.New("is no specifier; write %% for a percent sign")

func isNoSpecifier(err error) bool { return errors.Is(err, errNoSpecifier) }

// Before anything but a letter, a digit or another of its kind, a percent sign stands for itself.
var specifier = regexp.MustCompile(`%[%a-zA-Z0-9]`)

func (s specifiers) expand(text string) (string, error) {
	var first error
	expanded := specifier.ReplaceAllStringFunc(text, func(match string) string {
		value, err := s.value(match[1])
		if first == nil {
			first = err
		}
		return value
	})
	return expanded, first
}

var fixedSpecifiers = map[byte]string{
	'%': "%", 'C': "/var/cache", 'E': "/etc", 'L': "/var/log", 'S': "/var/lib", 't': "/run", 'T': "/tmp", 'V': "/var/tmp",
	'h': "/root", 'u': "root", 'g': "root", 'U': "0", 'G': "0",
}

func (s specifiers) value(letter byte) (string, error) {
	if value, ok := fixedSpecifiers[letter]; ok {
		return value, nil
	}
	stem := strings.TrimSuffix(s.unit, ".service")
	prefix, instance, _ := strings.Cut(stem, "@")
	switch letter {
	case 'n':
		return s.unit, nil
	case 'N':
		return stem, nil
	case 'p':
		return prefix, nil
	case 'i':
		return instance, nil
	case 'j':
		return prefix[strings.LastIndexByte(prefix, '-')+1:], nil
	case 'H':
		return known(letter, s.host.GivenHostname())
	case 'l':
		short, _, _ := strings.Cut(s.host.GivenHostname(), ".")
		return known(letter, short)
	case 'm':
		id, _ := s.host.Read("/etc/machine-id")
		return known(letter, trim(string(id)))
	case 'b':
		return known(letter, strings.ReplaceAll(s.host.BootID(), "-", ""))
	}
	if strings.IndexByte("aABcdDfIJMoPqrRsvwWyY", letter) >= 0 {
		return known(letter, "")
	}
	return "", fmt.Errorf("%%%c %w", letter, errNoSpecifier)
}

func known(letter byte, value string) (string, error) {
	if value == "" {
		return "", fmt.Errorf("only systemd knows the value of %%%c", letter)
	}
	return value, nil
}
