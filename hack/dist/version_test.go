package main

import (
	"testing"
	"time"
)

func TestPackageVersion(t *testing.T) {
	date := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	for version, want := range map[string]string{
		"v1.2.3":                      "1.2.3",
		"1.2.3":                       "1.2.3",
		"v1.2.3-dirty":                "1.2.3+dirty",
		"v1.2.3-4-gabc123":            "1.2.3+4.gabc123",
		"v1.2.3-rc.1":                 "1.2.3~rc.1",
		"v1.2.3-rc.1-4-gabc123-dirty": "1.2.3~rc.1+4.gabc123.dirty",
		"abc123-dirty":                "0.0.0~20260102030405.abc123.dirty",
		"1234567":                     "0.0.0~20260102030405.1234567",
	} {
		if got := packageVersion(version, date); got != want {
			t.Errorf("packageVersion(%q) = %q, want %q", version, got, want)
		}
	}
}
