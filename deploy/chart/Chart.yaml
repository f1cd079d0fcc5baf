apiVersion: v2
name: tenon
description: Reconciles Kubernetes and kcp resources with WebAssembly plugins.
type: application
version: 0.1.0
appVersion: 0.1.0
home: https://github.com/tenon/tenon
