// Package crdgen generates Flux's and kcp's CRDs from their Go types, into
// bin/crds. It is a module of its own so that the generator's dependencies stay
// out of Tenon's.
package crdgen

// Importing the types keeps their modules in go.mod.
import (
	_ "github.com/fluxcd/helm-controller/api/v2"
	_ "github.com/fluxcd/source-controller/api/v1"
	_ "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	_ "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha2"
	_ "github.com/kcp-dev/kcp/sdk/apis/core/v1alpha1"
	_ "github.com/kcp-dev/kcp/sdk/apis/tenancy/v1alpha1"
)

//go:generate go tool controller-gen crd:maxDescLen=0 paths=github.com/fluxcd/helm-controller/api/v2 paths=github.com/fluxcd/source-controller/api/v1 output:dir=../../bin/crds/flux
//go:generate go tool controller-gen crd:maxDescLen=0 paths=github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1 paths=github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha2 paths=github.com/kcp-dev/kcp/sdk/apis/core/v1alpha1 paths=github.com/kcp-dev/kcp/sdk/apis/tenancy/v1alpha1 output:dir=../../bin/crds/kcp
