package openstack

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"go.yaml.in/yaml/v3"
)

// The keys of the Secret.
const (
	CloudsKey = "clouds.yaml"
	CAKey     = "ca.crt"
)

// Credentials say how to reach one cloud.
type Credentials struct {
	auth     gophercloud.AuthOptions
	endpoint gophercloud.EndpointOpts
	tls      *tls.Config
}

// entry is one cloud of a clouds.yaml. Gophercloud's own reader is not used: it opens
// the files that an entry names, and takes settings from the environment.
type entry struct {
	Auth         auth   `yaml:"auth"`
	AuthType     string `yaml:"auth_type"`
	Interface    string `yaml:"interface"`
	EndpointType string `yaml:"endpoint_type"`
	Verify       *bool  `yaml:"verify"`

	Region  regionName  `yaml:"region_name"`
	Regions []yaml.Node `yaml:"regions"`

	// These name files.
	CACert  string `yaml:"cacert"`
	Cert    string `yaml:"cert"`
	Key     string `yaml:"key"`
	Profile string `yaml:"profile"`
	Cloud   string `yaml:"cloud"`
}

type auth struct {
	URL      string `yaml:"auth_url"`
	Username string `yaml:"username"`
	UserID   string `yaml:"user_id"`
	Password string `yaml:"password"`

	CredentialID     string `yaml:"application_credential_id"`
	CredentialName   string `yaml:"application_credential_name"`
	CredentialSecret string `yaml:"application_credential_secret"`

	ProjectID   string `yaml:"project_id"`
	ProjectName string `yaml:"project_name"`
	SystemScope string `yaml:"system_scope"`

	UserDomainID      string `yaml:"user_domain_id"`
	UserDomainName    string `yaml:"user_domain_name"`
	ProjectDomainID   string `yaml:"project_domain_id"`
	ProjectDomainName string `yaml:"project_domain_name"`
	DomainID          string `yaml:"domain_id"`
	DomainName        string `yaml:"domain_name"`
	DefaultDomain     string `yaml:"default_domain"`
}

// ParseCredentials reads the data of a Secret. The cloud's name may be "" if there is only
// one. Its errors go into a status, so they quote nothing of the Secret but names of clouds.
func ParseCredentials(secret map[string][]byte, cloud string) (Credentials, error) {
	e, err := findEntry(secret[CloudsKey], cloud)
	if err != nil {
		return Credentials{}, err
	}
	options, errAuth := e.authOptions()
	endpoint, errEndpoint := e.endpointOptions()
	config, errTLS := e.tlsConfig(secret[CAKey])
	return Credentials{options, endpoint, config}, cmp.Or(errTLS, errAuth, errEndpoint)
}

func findEntry(text []byte, name string) (entry, error) {
	if len(text) == 0 {
		return entry{}, errors.New("it has no key " + CloudsKey + "; create it with --from-file=" + CloudsKey)
	}
	var file struct {
		Clouds map[string]entry `yaml:"clouds"`
	}
	if err := yaml.Unmarshal(text, &file); err != nil {
		return entry{}, notValid(err)
	}
	names := slices.Sorted(maps.Keys(file.Clouds))
	if name == "" && len(names) == 1 {
		name = names[0]
	}
	e, found := file.Clouds[name]
	switch {
	case len(names) == 0:
		return entry{}, errors.New(CloudsKey + " has no entry under the key clouds; add one")
	case !found:
		return entry{}, fmt.Errorf("%s has the clouds %.60q; set spec.cloud.cloudName to one of them", CloudsKey, names[:min(len(names), 10)])
	case e.Profile != "" || e.Cloud != "":
		return entry{}, errors.New(CloudsKey + " names a profile, and the controller reads no other file; write the profile's settings into the entry")
	}
	return e.inFirstRegion()
}

// notValid keeps only the line of the parser's error, which may quote a password.
func notValid(err error) error {
	where := cmp.Or(regexp.MustCompile(`line \d+`).FindString(err.Error()), "its text")
	return fmt.Errorf("%s is not valid YAML of that format; check %s", CloudsKey, where)
}

func (e entry) authOptions() (gophercloud.AuthOptions, error) {
	a := e.Auth
	if u, err := url.Parse(a.URL); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil {
		return gophercloud.AuthOptions{}, errors.New("auth.auth_url is not Keystone's address; write it like https://keystone.example.com/v3")
	}
	if !slices.Contains([]string{"", "password", "v3password", "v3applicationcredential"}, e.AuthType) {
		return gophercloud.AuthOptions{}, errors.New("its auth_type is not supported; use password or v3applicationcredential")
	}
	options := gophercloud.AuthOptions{IdentityEndpoint: a.URL, AllowReauth: true, UserID: a.UserID}
	if a.UserID == "" && a.Username != "" {
		options.Username = a.Username
		options.DomainID, options.DomainName = a.domain(a.UserDomainID, a.UserDomainName)
	}
	switch {
	case a.CredentialSecret != "":
		// An application credential brings its own scope.
		options.ApplicationCredentialID, options.ApplicationCredentialName, options.ApplicationCredentialSecret = a.CredentialID, a.CredentialName, a.CredentialSecret
		return options, nil
	case a.Password == "" || a.UserID == "" && a.Username == "":
		return gophercloud.AuthOptions{}, errors.New("auth has no credential; give username and password, or application_credential_id and application_credential_secret")
	case a.SystemScope != "":
		return gophercloud.AuthOptions{}, errors.New("auth has system_scope, which Nova does not accept; give in its place the project_name or project_id in which the user is an administrator")
	case a.ProjectID != "":
		options.Scope = &gophercloud.AuthScope{ProjectID: a.ProjectID}
	case a.ProjectName != "":
		options.Scope = &gophercloud.AuthScope{ProjectName: a.ProjectName}
		options.Scope.DomainID, options.Scope.DomainName = a.domain(a.ProjectDomainID, a.ProjectDomainName)
	default:
		return gophercloud.AuthOptions{}, errors.New("auth names no project; give the project_name or project_id in which the user is an administrator")
	}
	options.Password = a.Password
	return options, nil
}

// domain returns either an ID or a name, since gophercloud refuses both together.
func (a auth) domain(ownID, ownName string) (id, name string) {
	switch {
	case ownID != "":
		return ownID, ""
	case ownName != "":
		return "", ownName
	case a.DomainID == "" && a.DomainName != "":
		return "", a.DomainName
	}
	return cmp.Or(a.DomainID, a.DefaultDomain, "default"), ""
}

func (e entry) endpointOptions() (gophercloud.EndpointOpts, error) {
	availability := gophercloud.Availability(strings.TrimSuffix(cmp.Or(e.Interface, e.EndpointType, "public"), "URL"))
	if !slices.Contains([]gophercloud.Availability{gophercloud.AvailabilityPublic, gophercloud.AvailabilityInternal, gophercloud.AvailabilityAdmin}, availability) {
		return gophercloud.EndpointOpts{}, errors.New("its interface is unknown; write public, internal or admin")
	}
	return gophercloud.EndpointOpts{Region: string(e.Region), Availability: availability}, nil
}

func (e entry) tlsConfig(ca []byte) (*tls.Config, error) {
	config := &tls.Config{InsecureSkipVerify: e.Verify != nil && !*e.Verify}
	switch {
	case e.Cert != "" || e.Key != "":
		return nil, errors.New("cert and key name files, and the controller reads none; remove them, and use an endpoint that needs no client certificate")
	case len(ca) > 0:
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(ca) {
			return nil, errors.New(CAKey + " holds no certificate; give it in PEM format")
		}
	case e.CACert != "":
		return nil, errors.New("cacert names a file, and the controller reads none; put that file into the Secret's key " + CAKey)
	}
	return config, nil
}
