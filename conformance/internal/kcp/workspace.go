package kcp

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	apisv1alpha1 "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha1"
	apis "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha2"
	core "github.com/kcp-dev/kcp/sdk/apis/core/v1alpha1"
	tenancy "github.com/kcp-dev/kcp/sdk/apis/tenancy/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/local"
)

type (
	fields  = map[string]any
	typeRef = tenancy.WorkspaceTypeReference
)

// workspace is a logical cluster, and the API server that stores it.
type workspace struct {
	*local.Cluster
	transport http.RoundTripper

	name, path string
	typ        typeRef
	shard      int

	routedAt atomic.Pointer[time.Time]
	state    atomic.Pointer[state]
	stale    atomic.Bool // state needs loading, and the controllers a round

	// Only the controllers use these.
	children  map[types.UID]*child
	installed map[schema.GroupResource]installation
	lastError string
}

// state is the kcp objects of a workspace, by name. Like kcp's caches, it lags.
type state struct {
	cluster  map[string]*object[core.LogicalCluster]
	children map[string]*object[tenancy.Workspace]
	types    map[string]*object[tenancy.WorkspaceType]
	schemas  map[string]*object[apisv1alpha1.APIResourceSchema]
	exports  map[string]*object[apis.APIExport]
	bindings map[string]*object[apis.APIBinding]
	slices   map[string]*object[apisv1alpha1.APIExportEndpointSlice]
}

// object is one object twice: typed for reading, and whole for patching.
type object[T any] struct {
	kube.Object
	typed T
}

func decode[T any](o kube.Object) (*object[T], error) {
	decoded := &object[T]{Object: o}
	return decoded, runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &decoded.typed)
}

func list[T any](ctx context.Context, w *workspace, kind kube.Kind, into *map[string]*object[T]) error {
	objects, err := w.List(ctx, kind, "")
	*into = map[string]*object[T]{}
	for _, o := range objects {
		if (*into)[o.GetName()], err = decode[T](o); err != nil {
			break
		}
	}
	return err
}

func (w *workspace) load(ctx context.Context) error {
	var s state
	err := errors.Join(
		list(ctx, w, kube.LogicalCluster, &s.cluster), list(ctx, w, kube.Workspace, &s.children),
		list(ctx, w, kube.WorkspaceType, &s.types), list(ctx, w, kube.APIResourceSchema, &s.schemas),
		list(ctx, w, kube.APIExport, &s.exports), list(ctx, w, kube.APIBinding, &s.bindings),
		list(ctx, w, kube.APIExportEndpointSlice, &s.slices))
	if err == nil {
		w.state.Store(&s)
	}
	return err
}

// note takes the outcome of a controller's step, and asks for another round if it needs one.
func (w *workspace) note(changed bool, err error) {
	if changed || err != nil {
		w.stale.Store(true)
	}
	expected := err == nil || apierrors.IsConflict(err) || apierrors.IsNotFound(err) || errors.Is(err, context.Canceled)
	if !expected && err.Error() != w.lastError {
		w.lastError = err.Error()
		log.Printf("kcp stand-in: %s: %v", w.path, err)
	}
}

// routeIn makes the front proxy serve the workspace after delay, if not sooner.
func (w *workspace) routeIn(delay time.Duration) {
	at := time.Now().Add(delay)
	if current := w.routedAt.Load(); current == nil || at.Before(*current) {
		w.routedAt.Store(&at)
	}
}

func (w *workspace) routed() bool {
	at := w.routedAt.Load()
	return at != nil && !time.Now().Before(*at)
}

// builtIn reports whether every workspace has the resource or, given none, the group.
func builtIn(group, resource string) bool {
	if group == "" {
		return slices.Contains([]string{"", "namespaces", "configmaps", "secrets", "serviceaccounts", "events", "resourcequotas"}, resource)
	}
	return slices.Contains([]string{
		"admissionregistration.k8s.io", "apiextensions.k8s.io", "authentication.k8s.io", "authorization.k8s.io",
		"certificates.k8s.io", "coordination.k8s.io", "events.k8s.io", "rbac.authorization.k8s.io",
		"apis.kcp.io", "core.kcp.io",
	}, group)
}

// serves reports whether clients may see the resource or, given none, the group.
func (w *workspace) serves(group, resource string) bool {
	switch {
	case builtIn(group, resource):
		return true
	case group == tenancy.SchemeGroupVersion.Group:
		return slices.ContainsFunc(slices.Collect(maps.Values(w.state.Load().bindings)), func(b *object[apis.APIBinding]) bool {
			return slices.ContainsFunc(b.typed.Status.BoundResources, func(r apis.BoundAPIResource) bool { return r.Group == group })
		})
	default: // Anything that is not Kubernetes' own has a CRD only where it is bound or defined.
		return strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io")
	}
}

// prepareSpare starts an API server before a workspace needs it.
func (s *Server) prepareSpare() {
	for s.ctx.Err() == nil {
		w, err := s.newWorkspace(s.ctx)
		if err != nil {
			if s.ctx.Err() == nil {
				log.Printf("kcp stand-in: %v", err)
				time.Sleep(time.Second)
			}
			continue
		}
		select {
		case s.spares <- w:
		case <-s.ctx.Done():
			w.Stop()
		}
		return
	}
}

// newWorkspace starts an API server that has kcp's kinds and no namespace "default".
func (s *Server) newWorkspace(ctx context.Context) (*workspace, error) {
	cluster, err := s.plane.StartCluster(ctx, local.ClusterOptions{
		Controllers: true, ControllerArgs: []string{"--token-delay=" + (3 * step).String()},
		Args: []string{
			"--api-audiences=https://kcp.default.svc",
			// Reading from the one etcd gives all workspaces one sequence of resource versions.
			"--watch-cache=false",
			// NamespaceLifecycle would not let "default" be deleted.
			"--disable-admission-plugins=NamespaceLifecycle", "--enable-admission-plugins=NamespaceExists",
		},
	})
	if err != nil {
		return nil, err
	}
	w := &workspace{Cluster: cluster, children: map[types.UID]*child{}, installed: map[schema.GroupResource]installation{}}
	w.FieldManager = "kcp"
	w.state.Store(&state{})
	if w.transport, err = rest.TransportFor(cluster.Config); err == nil {
		err = w.prepare(ctx)
	}
	if err != nil {
		cluster.Stop()
		return nil, err
	}
	return w, nil
}

func (w *workspace) prepare(ctx context.Context) error {
	kinds := []kube.Kind{
		kube.LogicalCluster, kube.Workspace, kube.WorkspaceType, kube.APIResourceSchema,
		kube.APIExport, kube.APIBinding, kube.APIExportEndpointSlice,
	}
	for _, kind := range kinds {
		crd, err := local.CRD(kind)
		if err != nil {
			return err
		}
		// kcp converts between versions in its own code; without that, only one can be served.
		spec := crd.Object["spec"].(fields)
		spec["versions"] = slices.DeleteFunc(spec["versions"].([]any), func(v any) bool { return v.(fields)["name"] != kind.GVK().Version })
		completeSchema(spec)
		if err := w.ApplyObject(ctx, crd); err != nil {
			return fmt.Errorf("%s: %w", crd.Ref(), err)
		}
	}
	if _, err := w.Apply(ctx, everywhere); err != nil {
		return err
	}
	namespace := kube.Namespace.Named("", "default")
	if err := w.Delete(ctx, namespace); err != nil {
		return err
	}
	if err := w.Raw.SubResource("finalize").Update(ctx, namespace.New(nil).Unstructured); err != nil {
		return err
	}
	return kube.Poll(ctx, func() error { return w.load(ctx) })
}

// completeSchema gives each optional key of a list the default that the API server
// demands, which kcp's build patches into the generated CRDs.
func completeSchema(node any) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			completeSchema(item)
		}
	case fields:
		keys, _ := node["x-kubernetes-list-map-keys"].([]any)
		for _, key := range keys {
			items := node["items"].(fields)
			if required, _ := items["required"].([]any); !slices.Contains(required, key) {
				items["properties"].(fields)[key.(string)].(fields)["default"] = ""
			}
		}
		for _, value := range node {
			completeSchema(value)
		}
	}
}

// furnish gives a named workspace its LogicalCluster.
func (s *Server) furnish(ctx context.Context, w *workspace, initializers []string, defaultNamespace bool) error {
	defer w.stale.Store(true)
	cluster := kube.LogicalCluster.Named("", core.LogicalClusterName).New(fields{"spec": fields{}})
	cluster.SetAnnotations(map[string]string{"kcp.io/path": w.path, tenancy.LogicalClusterTypeAnnotationKey: w.typ.String()})
	if err := w.ApplyObject(ctx, cluster); err != nil {
		return err
	}
	if defaultNamespace {
		if err := w.ApplyObject(ctx, kube.Namespace.Named("", "default").New(nil)); err != nil {
			return err
		}
	}
	_, err := w.PatchStatus(ctx, cluster, fields{"status": fields{
		"URL": s.URL + "/clusters/" + w.path, "phase": phase(len(initializers)), "initializers": initializers,
	}})
	return err
}

func phase(initializers int) core.LogicalClusterPhaseType {
	if initializers > 0 {
		return core.LogicalClusterPhaseInitializing
	}
	return core.LogicalClusterPhaseReady
}

// everywhere grants kcp's administrators their rights, and keeps the API server
// from bringing namespace "default" back.
const everywhere = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "system:kcp:admin"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: Group, name: "system:kcp:admin"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "system:kcp:workspace:access"}
rules: [{verbs: [access], nonResourceURLs: [/]}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: kcp-stand-in}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [namespaces], resourceNames: [default]}]
  validations: [{expression: "request.userInfo.username != 'system:apiserver'"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: kcp-stand-in}
spec: {policyName: kcp-stand-in, validationActions: [Deny]}
`

// rootObjects are what a new kcp has in root.
const rootObjects = `
apiVersion: apis.kcp.io/v1alpha2
kind: APIExport
metadata: {name: tenancy.kcp.io}
spec:
  resources:
  - {group: tenancy.kcp.io, name: workspaces, schema: v1.workspaces.tenancy.kcp.io, storage: {crd: {}}}
  - {group: tenancy.kcp.io, name: workspacetypes, schema: v1.workspacetypes.tenancy.kcp.io, storage: {crd: {}}}
---
apiVersion: apis.kcp.io/v1alpha2
kind: APIExport
metadata: {name: topology.kcp.io}
spec: {}
---
apiVersion: apis.kcp.io/v1alpha2
kind: APIBinding
metadata: {name: tenancy.kcp.io}
spec: {reference: {export: {path: root, name: tenancy.kcp.io}}}
---
apiVersion: tenancy.kcp.io/v1alpha1
kind: WorkspaceType
metadata: {name: universal}
spec:
  initializer: true
  defaultChildWorkspaceType: {path: root, name: universal}
  defaultAPIBindings: [{path: root, export: tenancy.kcp.io}, {path: root, export: topology.kcp.io}]
---
apiVersion: tenancy.kcp.io/v1alpha1
kind: WorkspaceType
metadata: {name: organization}
spec:
  extend: {with: [{path: root, name: universal}]}
  defaultChildWorkspaceType: {path: root, name: universal}
  limitAllowedParents: {types: [{path: root, name: root}]}
---
apiVersion: tenancy.kcp.io/v1alpha1
kind: WorkspaceType
metadata: {name: root}
spec:
  defaultChildWorkspaceType: {path: root, name: organization}
  limitAllowedParents: {none: true}
`
