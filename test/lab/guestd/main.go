// Guestd runs in the lab's virtual machine and carries out the test's commands.
// It stands in for SSH, whose cryptography is slow under emulation. It has no
// authentication: only the lab's own network namespace can reach it.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab/wire"
)

func main() {
	// Anywhere else this would hand out a shell.
	if _, err := os.Stat("/var/lib/lab-seeded"); err != nil {
		log.Fatal("guestd runs only in the lab's virtual machine")
	}
	mux := http.NewServeMux()
	mux.Handle("POST "+wire.RunPath, handler(run))
	mux.Handle("POST "+wire.PutPath, handler(put))
	log.Fatal(http.ListenAndServe(":"+strconv.Itoa(wire.Port), mux))
}

func handler(serve func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := serve(w, r); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}
}

func run(w http.ResponseWriter, r *http.Request) error {
	script, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	// Passed in the environment so that a search of command lines, by a script
	// or by the agent, does not find the script's own text.
	cmd := exec.CommandContext(r.Context(), "bash", "-ec", `eval "$LAB_SCRIPT"`)
	cmd.Env = append(os.Environ(), "LAB_SCRIPT="+string(script))
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	cmd.WaitDelay = time.Second // A background job may hold the pipes open.
	var failure string
	if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		failure = err.Error()
	}
	return json.NewEncoder(w).Encode(wire.Result{Stdout: stdout.Bytes(), Stderr: stderr.Bytes(), Failure: failure, Status: cmd.ProcessState.ExitCode()})
}

// put renames the file into place, so that it can replace a running binary and
// a watcher never reads half of it.
func put(_ http.ResponseWriter, r *http.Request) error {
	path := r.URL.Query().Get("path")
	mode, err := strconv.ParseUint(r.URL.Query().Get("mode"), 8, 32)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".put")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = io.Copy(file, r.Body)
	if err := errors.Join(err, file.Chmod(fs.FileMode(mode)), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
