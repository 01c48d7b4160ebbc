#!/bin/sh
# Stops the agent on removal, and not on an upgrade. Kubelet keeps its config:
# a package manager is no place to restart it from.
set -e

case "$1" in
remove | 0) ;;
*) exit 0 ;;
esac
root=${DPKG_ROOT:-}

if [ -d /run/systemd/system ] && [ -z "$root" ]; then
	systemctl stop kubelet-cpu-agent.service || true
fi
if command -v systemctl >/dev/null; then
	systemctl --root="$root/" disable kubelet-cpu-agent.service || true
fi
if [ -n "$(ls -A "$root/var/lib/kubelet-cpu-agent" 2>/dev/null)" ]; then
	echo "kubelet keeps any settings that kubelet-cpu-agent gave it. To take them away," \
		"install the package again and run: kubelet-cpu-agent revert"
fi
