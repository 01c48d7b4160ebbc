package novalab

import (
	"bytes"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/process"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

const startTimeout = 3 * time.Minute

// IsNewer reports whether the tests run Debian 13's Nova 31 (2025.1) in place of Debian 12's Nova 26 (Zed).
func IsNewer() bool { return os.Getenv("NOVALAB_DEBIAN") == "trixie" }

//go:embed driver/*.py
var driverSource embed.FS

// driver is the Python process that holds the whole cloud.
type driver struct {
	url *url.URL
}

// arguments are those of the methods in driver/controls.py. Each takes a few.
type arguments struct {
	Host      string            `json:"host"`
	Nodes     int               `json:"nodes,omitzero"`
	Cores     int               `json:"cores,omitzero"`
	Threads   int               `json:"threads,omitzero"`
	MemoryMiB int64             `json:"memory_mib,omitzero"`
	HugePages map[int64]int64   `json:"huge_pages,omitzero"`
	CPUs      []int             `json:"cpus,omitzero"`
	Root      string            `json:"root,omitzero"`
	Args      []string          `json:"args,omitzero"`
	Env       map[string]string `json:"env,omitzero"`
	UUID      string            `json:"uuid,omitzero"`
}

func startDriver(t testing.TB) *driver {
	t.Helper()
	tool := "python3-nova"
	if IsNewer() {
		tool += "-trixie"
	}
	python := tools.Path(t, tool)
	dir := t.TempDir()
	if err := os.CopyFS(dir, driverSource); err != nil {
		t.Fatal(err)
	}
	var port []byte
	p := process.Start(t, python, filepath.Join(dir, "driver"), dir)
	p.Await(t, "Nova", startTimeout, func(context.Context) (err error) {
		port, err = os.ReadFile(filepath.Join(dir, "port"))
		return err
	})
	return &driver{url: &url.URL{Scheme: "http", Host: "127.0.0.1:" + string(port)}}
}

// do calls a method that has no result.
func (d *driver) do(ctx context.Context, method string, args arguments) error {
	_, err := ask[struct{}](ctx, d, method, args)
	return err
}

// ask calls a method. A Python exception becomes the error "Class: message".
func ask[Result any](ctx context.Context, d *driver, method string, args arguments) (Result, error) {
	var result Result
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	body, err := json.Marshal(args)
	if err != nil {
		return result, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, d.url.JoinPath("lab", method).String(), bytes.NewReader(body))
	if err != nil {
		return result, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return result, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return result, fmt.Errorf("%s: %w", method, err)
	}
	if response.StatusCode != http.StatusOK {
		return result, errors.New(string(answer))
	}
	err = json.Unmarshal(answer, &result)
	return result, err
}
