package openstack

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/gophercloud/gophercloud/v2"
)

// ErrRefused is in the chain of an error if Keystone did not accept the credential.
var ErrRefused = errors.New("the credential was refused; correct it in " + CloudsKey)

// explain leaves out response bodies, which are not ours to publish, and local ports,
// which would make the same trouble read differently each time.
func explain(doing string, err error) error {
	return fmt.Errorf("%s failed: %w", doing, cause(err))
}

func cause(err error) error {
	if again, ok := errors.AsType[*gophercloud.ErrUnableToReauthenticate](err); ok {
		return cause(again.ErrReauth)
	}
	if again, ok := errors.AsType[*gophercloud.ErrErrorAfterReauthentication](err); ok {
		return cause(again.ErrOriginal)
	}
	if response, ok := errors.AsType[gophercloud.ErrUnexpectedResponseCode](err); ok {
		switch response.Actual {
		case http.StatusUnauthorized:
			return ErrRefused
		case http.StatusForbidden:
			return errors.New("OpenStack forbids it; give the user in " + CloudsKey + " the admin role")
		}
		return fmt.Errorf("OpenStack answered %d %s; see that service's log", response.Actual, http.StatusText(response.Actual))
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%w; put the CA of OpenStack's endpoints into the Secret's key %s", untrusted.Err, CAKey)
	}
	const remedy = "check that it is up, and that the controller can reach it"
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() || errors.Is(err, context.DeadlineExceeded) {
		return errors.New("OpenStack did not answer in time; " + remedy)
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("OpenStack does not answer (%w); %s", network.Err, remedy)
	}
	return fmt.Errorf("OpenStack's answer is not usable (%.200q); %s", err.Error(), remedy)
}

// errIncomplete keeps a document of some other server from reading as an empty list.
var errIncomplete = errors.New("it lacks the expected list")
