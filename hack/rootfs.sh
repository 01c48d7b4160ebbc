#!/usr/bin/env bash
# Builds the lab's disks and kernels in CACHE/lab/SUITE, unless this version of the
# script has already done so. They hold only Debian: test/lab adds kubelet and
# all configuration at each start. Needs root, for debootstrap.
set -euo pipefail

if [ $# != 1 ]; then
	[ $# != 0 ] || set -- bookworm trixie
	for suite; do "$0" "$suite"; done
	exit
fi

suite=$1
cache=${KUBELET_CPU_AGENT_TOOLS:-$HOME/.cache/kubelet-cpu-agent}
out=$cache/lab/$suite
stamp=$(sha256sum <"$0")
packages='systemd systemd-sysv dbus irqbalance kmod containerd runc iproute2 iptables procps curl jq less nano'
packages+=' libvirt-daemon-system libvirt-clients qemu-system-x86 systemd-container openvswitch-switch'
PATH=$PATH:/usr/sbin:/sbin

[ "$(cat "$out/stamp" 2>/dev/null)" != "$stamp" ] || exit 0
if [ "$(id -u)" != 0 ]; then
	echo "rootfs: debootstrap needs root, once: sudo KUBELET_CPU_AGENT_TOOLS=$cache $0" >&2
	exit 1
fi

echo "rootfs: building in $out" >&2
mkdir -p "$out"
rm -f "$out/stamp"
root=$(mktemp -d "$out/root.XXXXXX")
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"

# Its own mount namespace keeps debootstrap's mounts off this machine.
unshare --mount --propagation private "$cache/bin/debootstrap" --arch=amd64 --variant=minbase \
	"$suite" "$root" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"} >"$out/build.log" 2>&1 ||
	{ tail "$out/build.log" >&2 && exit 1; }

# The policy keeps the packages from starting their services on this machine.
printf '#!/bin/sh\nexit 101\n' | install -m 755 /dev/stdin "$root/usr/sbin/policy-rc.d"
DEBIAN_FRONTEND=noninteractive unshare --mount --propagation private chroot "$root" sh -ec "
	mount -t proc proc /proc
	apt-get update -qq
	apt-get install -qq --no-install-recommends -o APT::Sandbox::User=root -o Dpkg::Options::=--force-unsafe-io $packages" >>"$out/build.log" 2>&1 ||
	{ tail "$out/build.log" >&2 && exit 1; }
rm "$root/usr/sbin/policy-rc.d"

# The cloud kernel has NVMe and ext4 built in. Unpacking it, where installing
# would build an initramfs and pull in udev, saves time here and at every boot.
kernel=$(unshare --mount --propagation private chroot "$root" sh -ec '
	cd /var/cache/apt/archives && rm -f ./*.deb
	package=$(apt-cache depends linux-image-cloud-amd64 | awk "/Depends/ { print \$2; exit }")
	apt-get download -qq -o APT::Sandbox::User=root "$package" >&2
	dpkg-deb --fsys-tarfile ./*.deb | tar -x --keep-directory-symlink -C /
	rm -r ./*.deb /var/lib/apt/lists/*
	depmod "${package#linux-image-}"
	echo "${package#linux-image-}"')
mv "$root/boot/vmlinuz-$kernel" "$out/vmlinuz"

# Nothing of this machine's identity or network goes into the guest.
rm "$root/etc/hostname"
: >"$root/etc/resolv.conf"
rm -f "$root/etc/apt/sources.list" "$root"/etc/systemd/system/timers.target.wants/*
# A test starts these where it wants them.
rm -f "$root"/etc/systemd/system/*.wants/{irqbalance,libvirt,virt,openvswitch,ovs}*

cat >"$root/sbin/lab-init" <<'INIT'
#!/bin/sh -e
# A tar archive of the files for this run follows the file system. It is unpacked at
# the first boot only, so that a reboot keeps what a test has changed.
export PATH=/usr/sbin:/usr/bin
[ -e /dev/nvme0n1 ] || mount -t devtmpfs devtmpfs /dev
if [ ! -e /var/lib/lab-seeded ]; then
	dd if=/dev/nvme0n1 bs=1M skip=6144 status=none | tar -x --keep-directory-symlink -C /
	sh -e /var/lib/lab-first-boot
	: >/var/lib/lab-seeded
fi

# The kernel rewrites its scheduler's code when the first CPU limit is set. If
# other CPUs are busy then, QEMU can go on running the half-written code, and the
# guest freezes. So the first limit is set here, while nothing else runs. The
# kernel goes on counting it after its cgroup is removed.
unshare --mount sh -ec '
	mount -t cgroup2 cgroup2 /mnt
	echo +cpu >/mnt/cgroup.subtree_control
	mkdir /mnt/limited
	echo 10000 >/mnt/limited/cpu.max
	rmdir /mnt/limited
	echo -cpu >/mnt/cgroup.subtree_control'

exec /lib/systemd/systemd
INIT
chmod 755 "$root/sbin/lab-init"

rm -f "$out/root.img"
"$cache/bin/mkfs.ext4" -q -E lazy_itable_init=0 -d "$root" "$out/root.img" 6G >/dev/null
chmod a+r "$out/root.img" "$out/vmlinuz"
echo "$stamp" >"$out/stamp"
