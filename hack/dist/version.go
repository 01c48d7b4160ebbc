package main

import (
	"regexp"
	"strings"
	"time"
)

// described matches what git describe makes of a tag: v1.2.3-rc.1-4-gabc123-dirty.
var described = regexp.MustCompile(`^v?(\d+\.\d+\.\d+)(-.+?)??((?:-\d+-g[0-9a-f]+)?(?:-dirty)?)$`)

// packageVersion returns a version that dpkg and rpm accept, and sort as the
// commits came: "~" is before a release, and "+" after it.
func packageVersion(version string, date time.Time) string {
	dotted := func(text string) string { return strings.ReplaceAll(strings.TrimPrefix(text, "-"), "-", ".") }
	match := described.FindStringSubmatch(version)
	if match == nil {
		return "0.0.0~" + date.Format("20060102150405") + "." + dotted(version)
	}
	version = match[1]
	if prerelease := match[2]; prerelease != "" {
		version += "~" + dotted(prerelease)
	}
	if since := match[3]; since != "" {
		version += "+" + dotted(since)
	}
	return version
}
