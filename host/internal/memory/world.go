// Package memory is a world of objects in memory, for the engine to run on
// without a cluster. It keeps the API server's rules that the engine relies on:
// preconditions, finalizers, generations and field ownership.
package memory

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

// World holds objects by the name of their target. It is an engine.Reader and an engine.Writer.
type World struct {
	// Now stamps deletions and tokens.
	Now time.Time

	mu      sync.Mutex
	kinds   map[kindKey]map[nameKey]*object.Object
	scopes  map[[2]string]bool
	created map[string]int
	version uint64
	changes []Change
}

type kindKey struct{ target, group, kind string }

type nameKey struct{ namespace, name string }

// Change is a write that changed something. Before or After is nil for an absent object.
type Change struct {
	// Verb is "create", "update", "status" or "delete".
	Verb          string
	Ref           abi.Ref
	Before, After *object.Object
}

// Located is an object with its target.
type Located struct {
	Target abi.Target
	*object.Object
}

// Ref names the object.
func (l Located) Ref() abi.Ref { return l.Object.Ref(l.Target) }

// New returns an empty world.
func New(now time.Time) *World {
	w := &World{Now: now, kinds: map[kindKey]map[nameKey]*object.Object{}, scopes: map[[2]string]bool{}, created: map[string]int{}}
	for group, kinds := range clusterScoped {
		for kind := range strings.FieldsSeq(kinds) {
			w.Define(group, kind, false)
		}
	}
	return w
}

// Define fixes the scope of a kind.
func (w *World) Define(group, kind string, namespaced bool) {
	w.scopes[[2]string{group, kind}] = namespaced
}

// clusterScoped lists, by group, Kubernetes' own kinds that have no namespace.
var clusterScoped = map[string]string{
	"":                             "Namespace Node PersistentVolume",
	"admissionregistration.k8s.io": "MutatingWebhookConfiguration ValidatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding MutatingAdmissionPolicy MutatingAdmissionPolicyBinding",
	"apiextensions.k8s.io":         "CustomResourceDefinition",
	"apiregistration.k8s.io":       "APIService",
	"certificates.k8s.io":          "CertificateSigningRequest",
	"flowcontrol.apiserver.k8s.io": "FlowSchema PriorityLevelConfiguration",
	"networking.k8s.io":            "IngressClass",
	"node.k8s.io":                  "RuntimeClass",
	"rbac.authorization.k8s.io":    "ClusterRole ClusterRoleBinding",
	"scheduling.k8s.io":            "PriorityClass",
	"storage.k8s.io":               "StorageClass CSIDriver CSINode VolumeAttachment",
}

// Scope reports whether a kind is namespaced, and whether that is known for sure.
func (w *World) Scope(ref abi.Ref) (namespaced, known bool) {
	group := ref.Group()
	if namespaced, known = w.scopes[[2]string{group, ref.Kind}]; known {
		return namespaced, true
	}
	_, builtIn := clusterScoped[group]
	return true, builtIn || !strings.Contains(group, ".")
}

// Namespaced goes by the objects of a kind whose scope is not known, and then by the Ref.
func (w *World) Namespaced(_ context.Context, ref abi.Ref) (bool, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.reachable(ref.Target); err != nil {
		return false, err
	}
	if namespaced, known := w.Scope(ref); known {
		return namespaced, nil
	}
	_, clusterWide := w.kinds[kindOf(ref)][nameKey{"", ref.Name}]
	return ref.Namespace != "" && !clusterWide, nil
}

func (w *World) reachable(target abi.Target) error {
	a := target.Anchor
	if a != (abi.Anchor{}) && w.get(abi.Ref{Target: abi.Target{Host: true}, APIVersion: a.APIVersion, Kind: a.Kind, Namespace: a.Namespace, Name: a.Name}) == nil {
		return engine.ErrGone
	}
	return nil
}

func kindOf(ref abi.Ref) kindKey { return kindKey{ref.Target.String(), ref.Group(), ref.Kind} }

func (w *World) get(ref abi.Ref) *object.Object {
	return w.kinds[kindOf(ref)][nameKey{ref.Namespace, ref.Name}]
}

// Get returns the object in whichever version it was written.
func (w *World) Get(_ context.Context, ref abi.Ref) (*object.Object, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.get(ref), w.reachable(ref.Target)
}

// Confirm is Get.
func (w *World) Confirm(ctx context.Context, ref abi.Ref) (*object.Object, error) {
	return w.Get(ctx, ref)
}

// ConfirmList is List.
func (w *World) ConfirmList(ctx context.Context, ref abi.Ref, filter *object.Filter) ([]*object.Object, error) {
	return w.List(ctx, ref, filter)
}

// List returns the objects that pass the filter.
func (w *World) List(_ context.Context, ref abi.Ref, filter *object.Filter) (objects []*object.Object, _ error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, o := range w.kinds[kindOf(ref)] {
		if (ref.Namespace == "" || o.Namespace == ref.Namespace) && filter.Matches(o) {
			objects = append(objects, o)
		}
	}
	object.Sort(objects)
	return objects, w.reachable(ref.Target)
}

// Objects returns the whole world, sorted by target, kind, namespace and name.
func (w *World) Objects() (all []Located) {
	w.mu.Lock()
	defer w.mu.Unlock()
	order := func(k kindKey) string { return strings.TrimPrefix(k.target, "host") + " " + k.kind + " " + k.group }
	for _, kind := range slices.SortedFunc(maps.Keys(w.kinds), func(a, b kindKey) int { return cmp.Compare(order(a), order(b)) }) {
		target, _ := object.ParseTarget(kind.target) // the name came from a Target
		objects := slices.Collect(maps.Values(w.kinds[kind]))
		object.Sort(objects)
		for _, o := range objects {
			all = append(all, Located{target, o})
		}
	}
	return all
}

// Changes returns the writes since the last call, in order.
func (w *World) Changes() []Change {
	w.mu.Lock()
	defer w.mu.Unlock()
	changes := w.changes
	w.changes = nil
	return changes
}
