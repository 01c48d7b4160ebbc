package host_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

const (
	fact     = "/etc/ansible/facts.d/cpu.fact"
	dropIns  = "/etc/kubelet/conf.d/"
	debounce = 10 * time.Millisecond
	// quiet is how long a test waits for a change that must not come.
	quiet = 100 * time.Millisecond
)

// rig follows the fact and the drop-ins of the host in dir/host, as the daemon does.
type rig struct {
	*testing.T
	dir        string
	files      *host.Watcher
	localFiles []string
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, dir: t.TempDir()}
	r.write("host" + fact)
	r.files = host.NewWatcher(&host.Host{Root: r.path("host")}, slog.New(slog.DiscardHandler))
	t.Cleanup(r.files.Close)
	r.settle()
	return r
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) write(name string) {
	r.must(os.MkdirAll(filepath.Dir(r.path(name)), 0o700))
	r.must(os.WriteFile(r.path(name), []byte("x"), 0o600))
}

func (r *rig) rename(from, to string) { r.must(os.Rename(r.path(from), r.path(to))) }

// settle runs rounds until one finds nothing new.
func (r *rig) settle() {
	r.Helper()
	for range 10 {
		if !r.files.Follow([]string{fact, dropIns}, r.localFiles) && !r.files.Wait(r.Context(), quiet, debounce, nil) {
			return
		}
	}
	r.Fatal("the watch does not come to rest")
}

func (r *rig) wantRound(cause string) {
	r.Helper()
	if !r.files.Wait(r.Context(), 5*time.Second, debounce, nil) {
		r.Fatalf("%s was not seen", cause)
	}
	r.settle()
}

func (r *rig) wantNoRound(cause string) {
	r.Helper()
	if r.files.Wait(r.Context(), quiet, debounce, nil) || r.files.Follow([]string{fact, dropIns}, r.localFiles) {
		r.Fatalf("%s caused a round", cause)
	}
}

func TestAReplacedAncestorIsFollowed(t *testing.T) {
	for how, replace := range map[string]func(r *rig, dir string){
		"swapped": func(r *rig, dir string) {
			r.write("new/host" + fact)
			r.rename(dir, "old")
			r.rename("new/"+dir, dir)
		},
		"renamed and back": func(r *rig, dir string) {
			r.rename(dir, "old")
			r.wantRound("the rename")
			r.rename("old", dir)
		},
		"made anew": func(r *rig, dir string) {
			r.must(os.RemoveAll(r.path(dir)))
			r.write("host" + fact)
		},
		"moved behind a link": func(r *rig, dir string) {
			r.rename(dir, dir+".real")
			r.must(os.Symlink(filepath.Base(dir)+".real", r.path(dir)))
		},
	} {
		for _, dir := range []string{"host", "host/etc", "host/etc/ansible", "host/etc/ansible/facts.d"} {
			t.Run(dir+" "+how, func(t *testing.T) {
				t.Parallel()
				r := newRig(t)
				replace(r, dir)
				r.wantRound("the replacement")
				r.write("host" + fact)
				r.wantRound("a later edit")
			})
		}
	}
}

func TestUnrelatedChangesCauseNoRound(t *testing.T) {
	r := newRig(t)
	r.write("new/facts.d/cpu.fact")
	r.rename("host/etc/ansible", "old")
	r.rename("new", "host/etc/ansible")
	r.wantRound("the swap")

	for _, name := range []string{"old/facts.d/cpu.fact", "host/etc/hosts", "host/etc/ssh/a.conf", "host/var/lib/a", "host/etc/ansible/facts.d/other.fact"} {
		r.write(name)
		r.wantNoRound(name)
	}
	r.must(os.Chtimes(r.path("host/etc/ansible"), time.Now(), time.Now()))
	r.wantNoRound("touching a directory")
}

func TestADirectoryWithTwoNames(t *testing.T) {
	r := newRig(t)
	r.rename("host", "real")
	r.must(os.Symlink("real", r.path("host")))
	r.localFiles = []string{r.path("real/etc/ansible/agent.yaml")}
	r.settle()
	for _, name := range []string{"host" + fact, "real/etc/ansible/agent.yaml"} {
		r.write(name)
		r.wantRound(name)
	}
}

func TestDropInsOfASwappedDirectory(t *testing.T) {
	r := newRig(t)
	r.write("host" + dropIns + "10.conf")
	r.wantRound("a new directory of drop-ins")
	r.write("new/conf.d/10.conf")
	r.rename("host/etc/kubelet", "old")
	r.rename("new", "host/etc/kubelet")
	r.wantRound("the swap")
	r.write("host" + dropIns + "20.conf")
	r.wantRound("a new drop-in")
}
