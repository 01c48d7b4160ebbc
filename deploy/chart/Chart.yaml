apiVersion: v2
name: kubelet-cpu-agent
description: Keep each node's allocatable CPU equal to its default pool, and place Nova's workloads by the pools
version: 0.1.0
