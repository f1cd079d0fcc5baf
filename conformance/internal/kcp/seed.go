package kcp

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/tenon/tenon/conformance/internal/kube"
)

// apply retries any refusal, since in kcp a 403 may only mean "not yet".
func apply(ctx context.Context, client *kube.Client, text string) error {
	return kube.Poll(ctx, func() error {
		_, err := client.Apply(ctx, text)
		return err
	})
}

func applyWorkspace(ctx context.Context, admin *kube.Client, path, typeName string) (*kube.Client, kube.Ref, error) {
	cut := strings.LastIndex(path, ":")
	ref := kube.Workspace.Named("", path[cut+1:])
	parent, err := In(admin, path[:max(0, cut)])
	if err != nil {
		return nil, ref, err
	}
	return parent, ref, apply(ctx, parent, ref.New(fields{"spec": fields{"type": fields{"path": "root", "name": typeName}}}).String())
}

// CreateWorkspace makes a workspace of one of root's types, on the stand-in or a
// real kcp, and returns a client in it once it is Ready and answers.
func CreateWorkspace(ctx context.Context, admin *kube.Client, path, typeName string) (*kube.Client, error) {
	parent, ref, err := applyWorkspace(ctx, admin, path, typeName)
	if err != nil {
		return nil, fmt.Errorf("workspace %s: %w", path, err)
	}
	inside, err := In(admin, path)
	if err != nil {
		return nil, err
	}
	return inside, kube.Poll(ctx, func() error {
		o, err := parent.Get(ctx, ref)
		if err != nil {
			return err
		}
		if o.Text("status.phase") != "Ready" {
			return fmt.Errorf("workspace %s is not Ready: %s", path, o.Text("status"))
		}
		_, err = inside.List(ctx, kube.LogicalCluster, "")
		return err
	})
}

// SeedProviders builds the part of a bootstrapped tree that Providers need:
// types providers and provider, root:platform-mesh-system with the export
// providers.platform-mesh.io, root:providers and root:providers:system. schema is
// the YAML of Provider's APIResourceSchema, or empty for an open one.
func SeedProviders(ctx context.Context, admin *kube.Client, schema string) error {
	schema = cmp.Or(schema, openProviderSchema)
	parsed, err := kube.Parse(schema)
	if err != nil || len(parsed) != 1 {
		return fmt.Errorf("want one APIResourceSchema: %w", cmp.Or(err, fmt.Errorf("found %d", len(parsed))))
	}
	root, err := In(admin, "root")
	if err != nil {
		return err
	}
	if err := apply(ctx, root, providersType); err != nil {
		return err
	}
	// This one comes up while the next is awaited.
	if _, _, err := applyWorkspace(ctx, admin, "root:providers", "providers"); err != nil {
		return err
	}
	system, err := CreateWorkspace(ctx, admin, "root:platform-mesh-system", "universal")
	if err != nil {
		return err
	}
	if err := apply(ctx, system, schema+"\n---"+fmt.Sprintf(providersExport, parsed[0].GetName())); err != nil {
		return err
	}
	if err := apply(ctx, root, providerType); err != nil {
		return err
	}
	_, err = CreateWorkspace(ctx, admin, "root:providers:system", "provider")
	return err
}

const providersType = `
apiVersion: tenancy.kcp.io/v1alpha1
kind: WorkspaceType
metadata: {name: providers}
spec:
  defaultChildWorkspaceType: {path: root, name: provider}
  limitAllowedChildren: {types: [{path: root, name: provider}]}
  defaultAPIBindings: [{path: root, export: tenancy.kcp.io}, {path: root, export: topology.kcp.io}]
`

const providerType = `
apiVersion: tenancy.kcp.io/v1alpha1
kind: WorkspaceType
metadata: {name: provider}
spec:
  limitAllowedParents: {types: [{path: root, name: providers}]}
  defaultAPIBindings: [{path: "root:platform-mesh-system", export: providers.platform-mesh.io}]
`

const providersExport = `
apiVersion: apis.kcp.io/v1alpha2
kind: APIExport
metadata: {name: providers.platform-mesh.io}
spec:
  resources: [{group: providers.platform-mesh.io, name: providers, schema: %s, storage: {crd: {}}}]
  permissionClaims:
  - {resource: namespaces, verbs: &verbs [get, list, watch, create, update, patch, delete]}
  - {resource: serviceaccounts, verbs: *verbs}
  - {resource: secrets, verbs: *verbs}
  - {group: rbac.authorization.k8s.io, resource: roles, verbs: *verbs}
  - {group: rbac.authorization.k8s.io, resource: rolebindings, verbs: *verbs}
`

const openProviderSchema = `
apiVersion: apis.kcp.io/v1alpha1
kind: APIResourceSchema
metadata: {name: open.providers.providers.platform-mesh.io}
spec:
  group: providers.platform-mesh.io
  scope: Cluster
  names: {kind: Provider, listKind: ProviderList, plural: providers, singular: provider}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {status: {}}
    schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
`
