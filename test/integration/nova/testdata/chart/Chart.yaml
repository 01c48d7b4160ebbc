apiVersion: v2
name: nova
version: 0.1.0
description: Stand-ins with the Nova chart's labels, in the shapes that trouble a webhook
