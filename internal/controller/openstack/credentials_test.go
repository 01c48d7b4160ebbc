package openstack

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func secretWith(clouds string) map[string][]byte { return map[string][]byte{CloudsKey: []byte(clouds)} }

func TestBadCredentialsAreExplainedWithoutQuotingThem(t *testing.T) {
	const good = "auth: {auth_url: 'https://keystone', username: u, password: hunter2, project_name: p}"
	with := func(fields string) string { return "clouds: {c: {" + fields + "}}" }
	for clouds, want := range map[string]string{
		"":                                                     "has no key clouds.yaml",
		"clouds:\n  c: hunter2":                                "check line 2",
		"clouds: *hunter2":                                     "check its text",
		"other: hunter2":                                       "no entry under the key clouds",
		"clouds: {a: {}, b: {}}":                               `has the clouds ["a" "b"]; set spec.cloud.cloudName`,
		with(good + ", cacert: credentials.go"):                "the Secret's key ca.crt",
		with(good + ", cert: a, key: b"):                       "cert and key name files",
		with(good + ", profile: p"):                            "names a profile",
		with(good + ", auth_type: v3token"):                    "auth_type is not supported",
		with(good + ", interface: hunter2"):                    "write public, internal or admin",
		with("auth: {auth_url: 'file:///hunter2'}"):            "is not Keystone's address",
		with("auth: {auth_url: 'https://u:hunter2@keystone'}"): "is not Keystone's address",
		with("auth: {auth_url: 'https://keystone', password: hunter2}"):                                "has no credential",
		with("auth: {auth_url: 'https://keystone', user_id: u, password: hunter2}"):                    "names no project",
		with("auth: {auth_url: 'https://keystone', user_id: u, password: hunter2, system_scope: all}"): "system_scope, which Nova does not accept",
	} {
		_, err := ParseCredentials(secretWith(clouds), "")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s\ngot %v, want %q", clouds, err, want)
		}
	}
}

func TestLogin(t *testing.T) {
	requests := make(chan string, 1)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- string(body)
		w.WriteHeader(http.StatusCreated)
		const endpoints = `"endpoints":[{"interface":"internal","region":"r","url":"https://unused"}]`
		fmt.Fprint(w, `{"token":{"catalog":[{"type":"compute",`+endpoints+`},{"type":"placement",`+endpoints+`}]}}`)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	const (
		user     = "username: u, password: 007, project_name: p"
		internal = "interface: internal, region_name: r"
	)
	for name, c := range map[string]struct {
		auth, entry string
		ca          []byte
		sent, fault string
	}{
		"a password stays text":  {user, internal, ca, `"password":"007"`, ""},
		"two domains":            {user + ", user_domain_name: a, project_domain_id: b", internal, ca, `{"domain":{"name":"a"},"name":"u","password":"007"}}},"scope":{"project":{"domain":{"id":"b"}`, ""},
		"application credential": {"application_credential_id: i, application_credential_secret: s", internal, ca, `"application_credential":{"id":"i","secret":"s"}`, ""},
		"ca.crt replaces cacert": {user, internal + ", cacert: /missing", ca, "007", ""},
		"no verification":        {user, internal + ", verify: false", nil, "007", ""},
		"an unknown CA":          {user, internal, nil, "", "into the Secret's key ca.crt"},
		"another interface":      {user, "region_name: r", ca, "007", "no public endpoint for compute"},
	} {
		t.Run(name, func(t *testing.T) {
			secret := secretWith(fmt.Sprintf("clouds: {other: {}, c: {%s, auth: {auth_url: %q, %s}}}", c.entry, server.URL, c.auth))
			secret[CAKey] = c.ca
			credentials, err := ParseCredentials(secret, "c")
			if err != nil {
				t.Fatal(err)
			}
			if _, err := Connect(t.Context(), credentials); (err == nil) != (c.fault == "") || !strings.Contains(fmt.Sprint(err), c.fault) {
				t.Errorf("got %v, want %q", err, c.fault)
			}
			sent := ""
			select {
			case sent = <-requests:
			default:
			}
			if !strings.Contains(sent, c.sent) || (sent == "") != (c.sent == "") {
				t.Errorf("sent %s, want %s", sent, c.sent)
			}
		})
	}
}
