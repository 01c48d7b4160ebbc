package openstack

import (
	"fmt"
	"strings"
	"testing"
)

func withRegion(fields string) map[string][]byte {
	return secretWith("clouds: {c: {auth: {auth_url: 'https://a', username: u, password: hunter2, project_id: i}, " + fields + "}}")
}

// The results are those of openstacksdk.
func TestTheFirstRegionCounts(t *testing.T) {
	for fields, want := range map[string]string{
		"region_name: r":                  "r public https://a i",
		"region_name: 'r,s'":              "r public https://a i",
		"region_name: [r, s]":             "r public https://a i",
		"regions: [r, s]":                 "r public https://a i",
		"regions: [r, s], region_name: r": "r public https://a i",
		"x: &r {name: r}, regions: [*r]":  "r public https://a i",
		"regions: []":                     " public https://a i",
		"regions: [{name: r}, {name: s, values: {interface: admin}}]":                   "r public https://a i",
		"interface: admin, regions: [{name: r, values: {interface: internal}}]":         "r internal https://a i",
		"interface: admin, regions: [{name: r, values: {interface: null}}]":             "r admin https://a i",
		"regions: [{name: r, values: {region_name: s, auth: {auth_url: 'https://b'}}}]": "r public https://b i",
		"regions: [{name: r, values: {auth: {project_id: j}}}]":                         "r public https://a j",
	} {
		c, err := ParseCredentials(withRegion(fields), "")
		if err != nil {
			t.Errorf("%s: %v", fields, err)
			continue
		}
		if got := fmt.Sprintf("%s %s %s %s", c.endpoint.Region, c.endpoint.Availability, c.auth.IdentityEndpoint, c.auth.Scope.ProjectID); got != want {
			t.Errorf("%s: got %q, want %q", fields, got, want)
		}
	}
}

func TestBadRegions(t *testing.T) {
	for fields, want := range map[string]string{
		"regions: hunter2":                                "check line 1",
		"regions: [{values: {interface: hunter2}}]":       "line 1 of clouds.yaml is not a region",
		"regions: [{name: r, interface: hunter2}]":        "line 1 of clouds.yaml is not a region",
		"regions: [{name: r, values: hunter2}]":           "check line 1",
		"regions: [r, hunter2], region_name: hunter2":     "region_name is not the first of its regions",
		"regions: [{name: r, values: {cacert: hunter2}}]": "cacert names a file",
	} {
		_, err := ParseCredentials(withRegion(fields), "")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s\ngot %v, want %q", fields, err, want)
		}
	}
}
