apiVersion: v2
name: overrides
version: 1.0.0
description: Reads per-host overrides from where the OpenStack-Helm Nova chart has them.
