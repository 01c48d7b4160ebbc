package wire

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
)

// PutRequest returns what to Post to so as to replace a file in the guest.
func PutRequest(guestPath string, mode fs.FileMode) string {
	return PutPath + "?" + url.Values{"path": {guestPath}, "mode": {fmt.Sprintf("%o", mode.Perm())}}.Encode()
}

// Post calls guestd, and returns its answer.
func Post(ctx context.Context, client *http.Client, path string, data []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, fmt.Sprintf("http://127.0.0.1:%d%s", Port, path), bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	request.Close = true // A kept connection would go stale at a reboot.
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("guestd: %s: %s", response.Status, bytes.TrimSpace(body))
	}
	return body, err
}
