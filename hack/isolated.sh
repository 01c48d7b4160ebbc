#!/bin/sh
# Runs a command in a network namespace of its own that has only lo. Made for
# 'go test -exec'. Where namespaces are forbidden it runs the command as it is;
# the lab, which must not do without one, checks for itself.
set -eu
PATH=$PATH:/usr/sbin:/sbin

# Both settings belong to the new namespace. The lab's API server uses port 443.
setup='ip link set lo up && { echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start; } 2>/dev/null'

if [ "$(id -u)" = 0 ]; then
	if unshare --net ip link set lo up 2>/dev/null; then
		exec unshare --net sh -c "$setup"'; exec "$@"' sh "$@"
	fi
elif unshare --net --map-current-user --keep-caps ip link set lo up 2>/dev/null; then
	# The capabilities are dropped again so that file permissions still apply.
	exec unshare --net --map-current-user --keep-caps \
		sh -c "$setup"'; exec setpriv --inh-caps=-all --ambient-caps=-all "$@"' sh "$@"
fi
echo "isolated: cannot make a network namespace (needs unshare, ip and permission); using this machine's loopback" >&2
exec "$@"
