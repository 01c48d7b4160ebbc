package lab

import (
	"cmp"
	"embed"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/controlplane"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

//go:embed guest
var guestFiles embed.FS

// makeSeed returns the archive that the guest unpacks before systemd first starts.
func makeSeed(t testing.TB, cluster *controlplane.Cluster, opts Options) []byte {
	t.Helper()
	const clientCertificate = "/var/lib/kubelet/pki/kubelet-client-first.pem"
	cert, key := cluster.ClientCertificate(t, "system:node:"+nodeName, "system:nodes")
	files := staticFiles(t)
	maps.Copy(files, map[string]File{
		"/usr/bin/kubelet":           executable(t, tools.Path(t, "kubelet-"+cmp.Or(opts.Kubelet, DefaultKubelet))),
		"/usr/local/sbin/lab-guestd": executable(t, tools.Build(t, "./test/lab/guestd")),
		"/etc/kubernetes/pki/ca.crt": {Data: cluster.CA()},
		clientCertificate:            {Data: slices.Concat(cert, key), Mode: 0o600},
		// The disk's init script runs this once it has unpacked the archive.
		"/var/lib/lab-first-boot": {Data: []byte("systemctl --quiet --root=/ enable lab-network lab-guestd kubelet " + strings.Join(opts.Enable, " "))},
	})
	for _, plugin := range []string{"ptp", "host-local", "loopback"} {
		files["/opt/cni/bin/"+plugin] = executable(t, tools.Path(t, "cni-"+plugin))
	}
	maps.Copy(files, opts.Files)

	a := newArchive(t)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		a.file(name, files[name])
	}
	a.dir("/etc/kubernetes/manifests")
	// Certificate rotation insists on a link here.
	a.symlink("/var/lib/kubelet/pki/kubelet-client-current.pem", clientCertificate)
	for _, unit := range []string{
		"getty.target", "console-getty.service", "serial-getty@ttyS0.service", "systemd-logind.service",
		"ldconfig.service", "systemd-hwdb-update.service", "systemd-journal-catalog-update.service",
		"systemd-sysusers.service", "systemd-pstore.service", "systemd-binfmt.service", "modprobe@.service",
		"systemd-update-utmp.service", "systemd-update-utmp-runlevel.service", "e2scrub_reap.service",
		"sys-kernel-debug.mount", "sys-kernel-tracing.mount", "dev-hugepages.mount",
	} {
		a.symlink("/etc/systemd/system/"+unit, "/dev/null")
	}

	return a.close()
}

func staticFiles(t testing.TB) map[string]File {
	t.Helper()
	files := map[string]File{}
	err := fs.WalkDir(guestFiles, "guest", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := guestFiles.ReadFile(name)
		files[strings.TrimPrefix(name, "guest")] = File{Data: data}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func executable(t testing.TB, path string) File {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return File{Data: data, Mode: 0o755}
}
