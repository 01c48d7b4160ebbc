#!/usr/bin/env bash
# Makes the programs that the tests run available as CACHE/bin/NAME, where
# test/tools looks for them. A program of the right version on PATH is linked.
# Any other comes from conda-forge (with micromamba) or from Debian (with apt).
set -euo pipefail

cache=${KUBELET_CPU_AGENT_TOOLS:-$HOME/.cache/kubelet-cpu-agent}
kubernetes=1.34.3
PATH=$PATH:/usr/sbin:/sbin

usage() {
	cat >&2 <<USAGE
usage: hack/tools.sh NAME...

programs: etcd kube-apiserver kube-controller-manager kube-scheduler kubectl
          kubelet-VERSION kubeadm-VERSION
          helm3 helm4 kustomize golangci-lint prometheus promtool
          python3-oslo.config (a Python that can import oslo_config)
          python3-nova (a Python that can import Nova, Placement and their fixtures)
          python3-nova-trixie (the same from Debian 13, whose Nova is 2025.1)
          openstack (its command line, with the commands for Placement)
          libvirt-session (runs a command unprivileged, with libvirt and QEMU)
          openvswitch (runs a command with its programs, and its schema in \$OVS_SCHEMA)
          cni-PLUGIN busybox debootstrap ip mkfs.ext4 qemu-system-x86_64
          ansible-playbook prometheus-node-exporter time
groups:   controlplane kubelets check integration lab guides bench

They are kept in $cache (set KUBELET_CPU_AGENT_TOOLS to move them).
USAGE
	exit 2
}

say() { echo "tools: $*" >&2; }
link() { ln -sfn "$2" "$cache/bin/$1"; }

# adopt NAME PROGRAM PATTERN ARG... links PROGRAM from PATH if what it prints
# for the arguments matches PATTERN.
adopt() {
	local name=$1 program=$2 pattern=$3 path output
	shift 3
	path=$(command -v "$program") || return 1
	output=$(KUBECONFIG=/dev/null "$path" "$@" 2>&1) || return 1
	grep -Eq -- "$pattern" <<<"$output" && link "$name" "$path"
}

# conda NAME PROGRAM PACKAGE VERSION
conda() {
	local name=$1 program=$2 package=$3 version=$4
	local prefix=$cache/conda/$package-$version
	if [ ! -x "$prefix/bin/$program" ]; then
		if ! command -v micromamba >/dev/null; then
			say "$name is missing: put $program $version, or micromamba to install it, on PATH"
			return 1
		fi
		say "installing $package $version"
		rm -rf "$prefix"
		# These are Go programs, so the packages' dependencies add nothing.
		micromamba create --quiet --yes --no-deps --prefix "$prefix" \
			--override-channels -c conda-forge "$package=$version" >&2 || return 1
	fi
	link "$name" "$prefix/bin/$program"
}

apt_ready() {
	if ! command -v apt-get >/dev/null; then
		say "$1 is missing: install your system's equivalent of Debian's $2"
		return 1
	fi
	if [ -z "${apt_updated:-}" ] && [ "$(id -u)" = 0 ]; then
		# One unreachable source must not hide the packages of the others.
		apt-get update -qq >&2 || true
		apt_updated=1
	fi
}

# unpack NAME PACKAGE FILE extracts a Debian package without installing it, so
# it needs no root and cannot start the package's service.
unpack() {
	local name=$1 package=$2 file=$3
	local prefix=$cache/debian/$package
	if [ ! -x "$prefix/$file" ] && [ ! -x "$prefix/usr/$file" ]; then
		apt_ready "$name" "$package" || return 1
		say "unpacking $package"
		rm -rf "$prefix" && mkdir -p "$prefix"
		(cd "$prefix" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$package" &&
			dpkg-deb --extract ./*.deb . && rm ./*.deb) >&2 || return 1
	fi
	[ -x "$prefix/$file" ] || file=usr/$file
	link "$name" "$prefix/$file"
}

# use_suite SUITE has apt, in this shell, see only that release of Debian, with nothing installed.
use_suite() {
	local state=$cache/apt/$1
	mkdir -p "$state"/{lists/partial,sources.list.d} && : >"$state/status"
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${DEBIAN_MIRROR:-http://deb.debian.org/debian} $1 main" >"$state/sources.list"
	cat >"$state/apt.conf" <<CONF
Dir::State "$state";
Dir::State::status "$state/status";
Dir::Cache "$state";
Dir::Etc::SourceList "$state/sources.list";
Dir::Etc::SourceParts "$state/sources.list.d";
APT::Sandbox::User "$(id -un)";
CONF
	export APT_CONFIG=$state/apt.conf apt_updated=1
	apt-get update -qq >&2
}

# unpack_tree NAME PACKAGE... extracts Debian packages, and those of their
# dependencies that this machine lacks, into CACHE/debian/NAME. A package with
# a trailing ! comes without its dependencies.
unpack_tree() {
	local name=$1 package plan resolved=() packages=()
	local prefix=$cache/debian/$name
	shift
	apt_ready "$name" "$1" || return 1
	say "unpacking $name"
	for package; do
		packages+=("${package%!}")
		[[ $package = *! ]] || resolved+=("$package")
	done
	plan=$(apt-get install --simulate --no-install-recommends "${resolved[@]}") || return 1
	mapfile -t -O ${#packages[@]} packages < <(awk '$1 == "Inst" { print $2 }' <<<"$plan")
	rm -rf "$prefix" && mkdir -p "$prefix/debs"
	(cd "$prefix/debs" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "${packages[@]}" &&
		find . -name '*.deb' -print0 | xargs -0 -I{} -P "$(nproc)" dpkg-deb --extract {} ..) >&2 || return 1
	rm -r "$prefix/debs"
}

# wrap NAME writes, from standard input, the script that runs a program of
# unpack_tree's. In it, $root is the tree and $arch the name of its directories
# of libraries. The script marks the tool as complete, so it is written last.
wrap() {
	local name=$1 arch
	local root=$cache/debian/$name
	arch=$(find "$root/usr/lib" -maxdepth 1 -name '*-linux-gnu*' -printf '%f' -quit)
	{ printf '#!/bin/bash\nset -eu\nroot=%q\narch=%q\n' "$root" "$arch" && cat; } >"$root/run" &&
		chmod +x "$root/run" && link "$name" "$root/run"
}

unpack_openstack() {
	[ -x /usr/bin/python3 ] || apt_install python3 python3 /usr/bin/python3 || return 1
	unpack_tree openstack python3-{openstackclient,osc-placement} || return 1
	wrap openstack <<'SCRIPT'
export PYTHONPATH=$root/usr/lib/python3/dist-packages
export LD_LIBRARY_PATH=$root/usr/lib/$arch
exec /usr/bin/python3 -m openstackclient.shell "$@"
SCRIPT
}

unpack_openvswitch() {
	unpack_tree openvswitch openvswitch-switch || return 1
	wrap openvswitch <<'SCRIPT'
export PATH=$root/usr/bin:$root/usr/sbin:$root/usr/lib/openvswitch-switch:$PATH
export LD_LIBRARY_PATH=$root/usr/lib/$arch:$root/lib/$arch OVS_SCHEMA=$root/usr/share/openvswitch/vswitch.ovsschema
exec "$@"
SCRIPT
}

unpack_nova_tree() {
	local root=$cache/debian/$1
	unpack_tree "$1" python3-{nova,placement,libvirt,oslotest,testtools,fixtures,ddt} \
		python3-{wsgi-intercept,testscenarios,testresources,requests-mock} 'nova-common!' || return 1
	# Nova's fixtures look for this file where a source checkout has it.
	install -D -m 644 "$root/usr/share/nova-common/api-paste.ini" "$root/usr/lib/python3/dist-packages/etc/nova/api-paste.ini"
}

# This tree has its own Python and C library, so it starts through its own loader.
unpack_newer_nova() {
	(use_suite trixie && unpack_nova_tree python3-nova-trixie) || return 1
	wrap python3-nova-trixie <<'SCRIPT'
lib=$root/usr/lib/$arch
export PYTHONHOME=$root/usr PYTHONPATH=$root/usr/lib/python3/dist-packages
exec "$lib"/ld-linux*.so.? --library-path "$lib:$lib/blas:$lib/lapack:$lib/ceph" "$root/usr/bin/python3" "$@"
SCRIPT
}

unpack_nova() {
	# The packages' compiled modules fit Debian's own Python only.
	[ -x /usr/bin/python3 ] || apt_install python3 python3 /usr/bin/python3 || return 1
	unpack_nova_tree python3-nova || return 1
	wrap python3-nova <<'SCRIPT'
lib=$root/usr/lib/$arch
export PYTHONPATH=$root/usr/lib/python3/dist-packages
export LD_LIBRARY_PATH=$lib:$lib/blas:$lib/lapack:$lib/ceph
exec /usr/bin/python3 "$@"
SCRIPT
}

# The tool takes a home directory and a command, which it runs unprivileged with
# libvirt and QEMU in place. Both look for their files under /usr, so the tree is
# laid over that in a mount namespace. A PID namespace ends the guests with it.
unpack_libvirt() {
	local root=$cache/debian/libvirt-session
	unpack_tree libvirt-session libvirt-daemon libvirt-daemon-driver-qemu qemu-system-x86 || return 1
	if [ -d "$root/lib" ]; then
		cp -a "$root/lib" "$root/usr" && rm -r "${root:?}/lib" || return 1
	fi
	# The other drivers would probe this machine's devices and networks.
	find "$root" -name 'libvirt_driver_*.so' ! -name '*_qemu.so' -delete || return 1
	wrap libvirt-session <<'SCRIPT'
export PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=$1 XDG_RUNTIME_DIR=$1
# Nothing listens here, which keeps libvirt away from this machine's buses.
export DBUS_SYSTEM_BUS_ADDRESS=unix:path=$1/bus DBUS_SESSION_BUS_ADDRESS=unix:path=$1/bus
shift
if [ "$(id -u)" = 0 ]; then
	chown -R 65534:65534 "$HOME"
	enter=()
	drop=(setpriv --reuid=65534 --regid=65534 --clear-groups --pdeathsig=keep)
else
	enter=(--map-root-user)
	drop=(unshare --map-user="$(id -u)" --map-group="$(id -g)")
fi
exec unshare "${enter[@]}" --pid --kill-child --mount-proc \
	sh -ec 'mount -t overlay -o "lowerdir=$0/usr:/usr" overlay /usr; exec "$@"' "$root" "${drop[@]}" "$@"
SCRIPT
}

# apt_install NAME PACKAGE PATH is for packages with dependencies and no service.
apt_install() {
	local name=$1 package=$2 path=$3
	apt_ready "$name" "$package" || return 1
	if [ "$(id -u)" != 0 ]; then
		say "$name is missing: run 'apt-get install $package' as root"
		return 1
	fi
	say "installing $package"
	DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "$package" >/dev/null || return 1
	link "$name" "$(command -v "$path")"
}

# The lab's images hold nothing but busybox, so it must need no libraries.
adopt_static_busybox() {
	local path
	path=$(command -v busybox) && ! ldd "$path" >/dev/null 2>&1 && link busybox "$path"
}

provide() {
	local name=$1 version
	[ ! -x "$cache/bin/$name" ] || return 0
	case $name in
	etcd)
		adopt etcd etcd 'Version: 3\.[4-9]' --version || conda etcd etcd etcd 3.4.16 ;;
	kube-apiserver | kube-controller-manager | kube-scheduler)
		adopt "$name" "$name" "v$kubernetes\$" --version || conda "$name" "$name" kubernetes-server $kubernetes ;;
	kubectl)
		adopt kubectl kubectl "v$kubernetes\$" version --client || conda kubectl kubectl kubernetes-client $kubernetes ;;
	kubelet-1.* | kubeadm-1.*)
		# PATH is searched by the versioned name only: a plain kubelet there
		# belongs to this machine, and this script often runs as root.
		version=${name#*-}
		if command -v "$name" >/dev/null; then
			link "$name" "$(command -v "$name")"
		else
			conda "$name" "${name%%-*}" kubernetes-node "$version"
		fi ;;
	helm3)
		adopt helm3 helm '^v3\.19\.' version --short || conda helm3 helm kubernetes-helm 3.19.0 ;;
	helm4)
		adopt helm4 helm '^v4\.' version --short || conda helm4 helm kubernetes-helm 4.2.0 ;;
	kustomize)
		adopt kustomize kustomize '^v5\.' version || conda kustomize kustomize kustomize 5.8.1 ;;
	golangci-lint)
		adopt "$name" "$name" 'version v?2\.12\.' version || conda "$name" "$name" "$name" 2.12.2 ;;
	prometheus)
		# Debian's build, whose versions end in +ds, has no Kubernetes discovery.
		adopt "$name" "$name" 'version (2\.(3[4-9]|[4-9][0-9])|3\.[0-9]+)\.[0-9]+ ' --version ||
			conda "$name" "$name" "$name" 2.34.0 ;;
	promtool)
		adopt "$name" "$name" version --version || unpack "$name" prometheus "bin/$name" ;;
	python3-oslo.config)
		adopt "$name" /usr/bin/python3 '^ok$' -c 'import oslo_config; print("ok")' ||
			adopt "$name" python3 '^ok$' -c 'import oslo_config; print("ok")' ||
			apt_install "$name" "$name" /usr/bin/python3 ;;
	python3-nova)
		unpack_nova ;;
	python3-nova-trixie)
		unpack_newer_nova ;;
	openstack)
		unpack_openstack ;;
	openvswitch)
		unpack_openvswitch ;;
	libvirt-session)
		unpack_libvirt ;;
	ansible-playbook)
		adopt "$name" "$name" core --version || apt_install "$name" ansible-core "$name" ;;
	prometheus-node-exporter)
		adopt "$name" "$name" version --version || unpack "$name" "$name" "bin/$name" ;;
	time)
		adopt time /usr/bin/time GNU --version || apt_install time time /usr/bin/time ;;
	cni-*)
		unpack "$name" containernetworking-plugins "lib/cni/${name#cni-}" ;;
	busybox)
		adopt_static_busybox || unpack busybox busybox-static bin/busybox ;;
	debootstrap)
		adopt "$name" "$name" debootstrap --version || apt_install "$name" debootstrap "$name" ;;
	ip)
		adopt ip ip iproute2 -V || apt_install ip iproute2 ip ;;
	mkfs.ext4)
		adopt "$name" "$name" EXT2FS -V || apt_install "$name" e2fsprogs "$name" ;;
	qemu-system-x86_64)
		adopt "$name" "$name" QEMU --version || apt_install "$name" qemu-system-x86 "$name" ;;
	*)
		say "unknown name $name"
		usage ;;
	esac
}

expand() {
	local name
	for name; do
		case $name in
		controlplane) echo etcd kube-apiserver kube-controller-manager kube-scheduler kubectl ;;
		kubelets) echo kubelet-{1.25.3,1.29.4,1.30.3,1.31.4,1.32.3,1.33.4,1.34.3} ;;
		check) expand golangci-lint ip controlplane helm3 helm4 python3-oslo.config ;;
		integration) expand ip controlplane kubelets helm3 helm4 kustomize prometheus promtool prometheus-node-exporter python3-{oslo.config,nova,nova-trixie} libvirt-session openvswitch ;;
		guides) echo helm4 python3-nova openstack ;;
		bench) expand ip controlplane ansible-playbook prometheus-node-exporter time ;;
		lab)
			expand ip controlplane kubelet-{1.29.4,1.32.3,$kubernetes} kubeadm-$kubernetes
			expand cni-{ptp,host-local,loopback} busybox debootstrap mkfs.ext4 qemu-system-x86_64 prometheus ;;
		*) echo "$name" ;;
		esac
	done
}

[ $# -gt 0 ] || usage
mkdir -p "$cache/bin"
exec 9>"$cache/lock"
flock 9

missing=()
for name in $(expand "$@"); do
	provide "$name" || missing+=("$name")
done
if [ ${#missing[@]} -gt 0 ]; then
	say "could not provide: ${missing[*]}"
	exit 1
fi
