package kcp

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	apis "github.com/kcp-dev/kcp/sdk/apis/apis/v1alpha2"
	core "github.com/kcp-dev/kcp/sdk/apis/core/v1alpha1"
	tenancy "github.com/kcp-dev/kcp/sdk/apis/tenancy/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/discovery"

	"github.com/tenon/tenon/conformance/internal/kube"
)

const (
	universalInitializer = "root:universal"
	bindingsInitializer  = string(tenancy.WorkspaceAPIBindingsInitializer)
)

// child is the progress of one Workspace object. Its slow steps run in the background.
type child struct {
	workspace atomic.Pointer[workspace] // nil while Scheduling
	emptying  bool
	emptied   atomic.Bool
}

// workspaceType is a WorkspaceType and where it lives.
type workspaceType struct {
	tenancy.WorkspaceType
	home *workspace
}

// lineage returns a type and all that it extends.
func (s *Server) lineage(ref typeRef) ([]workspaceType, error) {
	var found []workspaceType
	for queue := []typeRef{ref}; len(queue) > 0; queue = queue[1:] {
		ref, home := queue[0], s.find(queue[0].Path)
		if home == nil || home.state.Load().types[string(ref.Name)] == nil {
			return nil, fmt.Errorf("workspace type %s does not exist", ref)
		}
		if !s.includes(found, ref) {
			t := workspaceType{home.state.Load().types[string(ref.Name)].typed, home}
			found, queue = append(found, t), append(queue, t.Spec.Extend.With...)
		}
	}
	return found, nil
}

func (s *Server) includes(lineage []workspaceType, ref typeRef) bool {
	return slices.ContainsFunc(lineage, func(t workspaceType) bool { return t.Name == string(ref.Name) && t.home == s.find(ref.Path) })
}

func (s *Server) reconcileWorkspace(parent *workspace, o *object[tenancy.Workspace]) (bool, error) {
	c := parent.children[o.GetUID()]
	if o.Deleting() {
		return s.deleteWorkspace(parent, o, c)
	}
	if changed, err := parent.EnsureFinalizer(s.ctx, o.Object, core.LogicalClusterFinalizer, true); changed || err != nil {
		return changed, err
	}
	if o.typed.Status.Phase == "" {
		return parent.Ensure(s.ctx, o.Object, fields{"status": fields{"phase": core.LogicalClusterPhaseScheduling}})
	}
	lineage, missing := s.lineage(*o.typed.Spec.Type)
	if c == nil {
		if missing == nil {
			c = &child{}
			parent.children[o.GetUID()] = c
			s.tasks.Go(s.prepareSpare)
			s.tasks.Go(func() { s.schedule(parent, &o.typed, lineage, c) })
		}
		return false, nil
	}
	w := c.workspace.Load()
	if w == nil {
		return false, nil
	}
	if changed, err := parent.Ensure(s.ctx, o.Object, fields{"spec": fields{"cluster": w.name, "URL": s.URL + "/clusters/" + w.path}}); changed || err != nil {
		return changed, err
	}
	cluster := w.state.Load().cluster[core.LogicalClusterName]
	if cluster == nil || missing != nil {
		return false, nil
	}
	// Routing trails the phase: it starts a while into Initializing, or just after Ready.
	w.routeIn(20 * step)
	status := fields{"phase": core.LogicalClusterPhaseInitializing, "initializers": cluster.typed.Status.Initializers}
	if o.typed.Status.Phase != core.LogicalClusterPhaseScheduling {
		w.note(s.initialize(w, cluster, lineage))
		status["phase"] = cluster.typed.Status.Phase
	}
	changed, err := parent.Ensure(s.ctx, o.Object, fields{"status": status})
	if status["phase"] == core.LogicalClusterPhaseReady {
		w.routeIn(3 * step)
	}
	return changed, err
}

// schedule gives a Workspace an API server.
func (s *Server) schedule(parent *workspace, o *tenancy.Workspace, lineage []workspaceType, c *child) {
	var w *workspace
	select {
	case w = <-s.spares:
	case <-s.ctx.Done():
		return
	}
	w.name, w.path, w.typ = rand.String(16), parent.path+":"+o.Name, *o.Spec.Type
	var initializers []string
	for _, t := range lineage {
		if t.Spec.Initializer {
			initializers = append(initializers, t.home.name+":"+t.Name)
		}
		if len(t.Spec.DefaultAPIBindings) > 0 && !slices.Contains(initializers, bindingsInitializer) {
			initializers = append(initializers, bindingsInitializer)
		}
	}
	_ = kube.Poll(s.ctx, func() error {
		return s.furnish(s.ctx, w, initializers, slices.Contains(initializers, universalInitializer))
	})
	s.add(w)
	c.workspace.Store(w)
	parent.stale.Store(true)
}

// initialize creates the default bindings, then clears the initializers that are kcp's own.
func (s *Server) initialize(w *workspace, cluster *object[core.LogicalCluster], lineage []workspaceType) (bool, error) {
	ready, bound := cluster.typed.Status.Phase == core.LogicalClusterPhaseReady, true
	for _, t := range lineage {
		if ready && (t.Spec.DefaultAPIBindingLifecycle == nil || *t.Spec.DefaultAPIBindingLifecycle != tenancy.APIBindingLifecycleModeMaintain) {
			continue
		}
		for _, wanted := range t.Spec.DefaultAPIBindings {
			ref := &apis.ExportBindingReference{Path: cmp.Or(wanted.Path, t.home.path), Name: wanted.Export}
			_, export := s.export(w, ref)
			if export == nil {
				bound = false
				continue
			}
			if binding := s.bindingTo(w, export); binding != nil {
				bound = bound && binding.typed.Status.Phase == apis.APIBindingPhaseBound
				continue
			}
			spec := apis.APIBindingSpec{Reference: apis.BindingReference{Export: ref}}
			for _, claim := range export.typed.Spec.PermissionClaims {
				spec.PermissionClaims = append(spec.PermissionClaims, apis.AcceptablePermissionClaim{
					ScopedPermissionClaim: apis.ScopedPermissionClaim{PermissionClaim: claim, Selector: apis.PermissionClaimSelector{MatchAll: true}},
					State:                 apis.ClaimAccepted,
				})
			}
			// The suffix is fixed for a workspace, so that a stale state cannot cause a second binding.
			return true, w.ApplyObject(s.ctx, kube.APIBinding.Named("", ref.Name+"-"+w.name[:5]).New(fields{"spec": spec}))
		}
	}
	var left []core.LogicalClusterInitializer
	for _, initializer := range cluster.typed.Status.Initializers {
		if initializer != universalInitializer && (string(initializer) != bindingsInitializer || !bound) {
			left = append(left, initializer)
		}
	}
	return w.Ensure(s.ctx, cluster.Object, fields{"status": fields{"initializers": left, "phase": phase(len(left))}})
}

// deleteWorkspace leaves the phase alone, as kcp does.
func (s *Server) deleteWorkspace(parent *workspace, o *object[tenancy.Workspace], c *child) (bool, error) {
	if !slices.Equal(o.GetFinalizers(), []string{core.LogicalClusterFinalizer}) {
		return false, nil
	}
	if c != nil {
		w := c.workspace.Load()
		if w != nil && !c.emptying {
			c.emptying = true
			s.tasks.Go(func() {
				if kube.Poll(s.ctx, func() error { return s.empty(w) }) == nil {
					time.Sleep(3 * step)
					c.emptied.Store(true)
					parent.stale.Store(true)
				}
			})
		}
		if !c.emptied.Load() {
			return false, nil
		}
		s.remove(w)
		delete(parent.children, o.GetUID())
		s.tasks.Go(w.Stop)
	}
	return parent.EnsureFinalizer(s.ctx, o.Object, core.LogicalClusterFinalizer, false)
}

// empty deletes what has finalizers, and waits for them. The rest goes with the API server.
func (s *Server) empty(w *workspace) error {
	client, err := discovery.NewDiscoveryClientForConfig(w.Config)
	if err != nil {
		return err
	}
	groups, err := client.ServerPreferredResources()
	if err != nil {
		return err
	}
	var doomed []kube.Object
	for _, group := range groups {
		for _, resource := range group.APIResources {
			kind := kube.Kind{APIVersion: group.GroupVersion, Kind: resource.Kind}
			if !w.serves(kind.GVK().Group, resource.Name) || !slices.Contains(resource.Verbs, "list") || strings.Contains(resource.Name, "/") {
				continue
			}
			objects, err := w.List(s.ctx, kind, "")
			if err != nil {
				return err
			}
			doomed = append(doomed, slices.DeleteFunc(objects, func(o kube.Object) bool { return len(o.GetFinalizers()) == 0 })...)
		}
	}
	for _, o := range doomed {
		if err := w.Delete(s.ctx, o); err != nil {
			return err
		}
	}
	w.stale.Store(true)
	for _, o := range doomed {
		if err := kube.Poll(s.ctx, func() error {
			if _, err := w.Get(s.ctx, o); !apierrors.IsNotFound(err) {
				return fmt.Errorf("%s is still there", o.Ref())
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}
