package kubeletcfg

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Version is a kubelet version such as "v1.34.3". The zero value is unknown.
type Version string

var versionSyntax = regexp.MustCompile(`^v1\.([1-9]\d{0,2})(\.\d+)?([-+][\w.+-]*)?$`)

// ParseVersion reads "1.34", "v1.34.3+k3s1" or the output of kubelet --version.
func ParseVersion(text string) (Version, error) {
	v := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "kubernetes ")
	v = "v" + strings.TrimPrefix(v, "v")
	if !versionSyntax.MatchString(v) {
		return "", fmt.Errorf("%.40q is not a kubelet version such as 1.34", text)
	}
	return Version(v), nil
}

// Minor returns N for version 1.N, and 0 for an unknown version.
func (v Version) Minor() int {
	parts := versionSyntax.FindStringSubmatch(string(v))
	if parts == nil {
		return 0
	}
	minor, _ := strconv.Atoi(parts[1])
	return minor
}
