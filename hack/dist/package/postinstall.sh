#!/bin/sh
# Starts nothing that was not running. dpkg passes "configure" and the earlier
# version, if any; rpm passes the number of versions that are now installed.
set -e

case "$1" in
configure) [ -n "${2:-}" ] || exit 0 ;;
[2-9]) ;;
*) exit 0 ;;
esac

if [ -d /run/systemd/system ] && [ -z "${DPKG_ROOT:-}" ]; then
	systemctl daemon-reload || true
	systemctl try-restart kubelet-cpu-agent.service || true
fi
