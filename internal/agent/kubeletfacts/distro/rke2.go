package distro

// RKE2 installs both of its units, and runs kubelet as a child that it restarts by itself.
var rke2 = rancher("RKE2", "rke2-agent.service", "rke2-server.service")
