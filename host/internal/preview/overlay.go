package preview

import (
	"context"
	"errors"
	"regexp"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/target"
	"github.com/tenon/tenon/sdk/abi"
)

// identity tells objects apart, whichever version or anchor they are named with.
type identity struct{ target, group, kind, namespace, name string }

func identityOf(ref abi.Ref) identity {
	return identity{ref.Target.String(), ref.Group(), ref.Kind, ref.Namespace, ref.Name}
}

func kindOf(ref abi.Ref) identity {
	ref.Namespace, ref.Name = "", ""
	return identityOf(ref)
}

// overlay is the live world with the preview's writes laid over it. An object is
// copied into memory at its first write, and is read from there after that.
type overlay struct {
	*Preview
	session *target.Session
}

func (p *Preview) begin(as string) overlay {
	return overlay{p, p.live.Begin(nil, target.Options{Identity: as})}
}

func (o overlay) touched(ref abi.Ref) bool { return o.changes[identityOf(ref)] != nil }

// unanchored keeps memory from looking for an anchor that only the cluster has.
func unanchored(ref abi.Ref) abi.Ref {
	ref.Target.Anchor = abi.Anchor{}
	return ref
}

// served takes a kind whose CRD the preview installs as served, and empty.
func (o overlay) served(ref abi.Ref, err error) error {
	if errors.Is(err, engine.ErrNotServed) && o.defined[kindOf(ref)] {
		return nil
	}
	return err
}

func (o overlay) Namespaced(ctx context.Context, ref abi.Ref) (bool, error) {
	if o.defined[kindOf(ref)] {
		namespaced, _ := o.memory.Scope(ref)
		return namespaced, nil
	}
	return o.session.Namespaced(ctx, ref)
}

func (o overlay) Get(ctx context.Context, ref abi.Ref) (*object.Object, error) {
	if o.touched(ref) {
		return o.memory.Get(ctx, unanchored(ref))
	}
	live, err := o.session.Get(ctx, ref)
	return live, o.served(ref, err)
}

func (o overlay) Confirm(ctx context.Context, ref abi.Ref) (*object.Object, error) {
	if o.touched(ref) {
		return o.Get(ctx, ref)
	}
	live, err := o.session.Confirm(ctx, ref)
	return live, o.served(ref, err)
}

func (o overlay) List(ctx context.Context, ref abi.Ref, filter *object.Filter) ([]*object.Object, error) {
	live, err := o.session.List(ctx, ref, filter)
	if err = o.served(ref, err); err != nil {
		return nil, err
	}
	written, err := o.memory.List(ctx, unanchored(ref), filter)
	objects := append(slices.DeleteFunc(live, func(l *object.Object) bool { return o.touched(l.Ref(ref.Target)) }), written...)
	object.Sort(objects)
	return objects, err
}

// ConfirmList is List, since a preview's caches are new and its deletes are not real.
func (o overlay) ConfirmList(ctx context.Context, ref abi.Ref, filter *object.Filter) ([]*object.Object, error) {
	return o.List(ctx, ref, filter)
}

// touch copies an object into memory, and reports whether that was its first write.
func (o overlay) touch(ctx context.Context, ref abi.Ref) (first bool, _ error) {
	if o.touched(ref) {
		return false, nil
	}
	live, err := o.Get(ctx, ref)
	if err != nil {
		return false, err
	}
	o.seed(ref, live)
	return true, nil
}

var deniedByRBAC = regexp.MustCompile(`User "[^"]*" (cannot |\(groups=)`)

// write takes the server's dry run of an object's first write, with its defaults
// and its refusals. The server knows nothing of the preview's other writes, so
// any that builds on those is made in memory.
func (o overlay) write(ctx context.Context, ref abi.Ref, dryRun, inMemory func() (*object.Object, error)) (*object.Object, error) {
	first, err := o.touch(ctx, ref)
	if err != nil {
		return nil, err
	}
	change := o.changes[identityOf(ref)]
	if !first && change.refused == nil || o.defined[kindOf(ref)] {
		return inMemory()
	}
	written, err := dryRun()
	switch change.refused = nil; {
	case err == nil:
		return o.memory.Replace(unanchored(ref), written), nil
	case apierrors.IsNotFound(err) && o.touched(abi.Ref{Target: ref.Target, APIVersion: "v1", Kind: "Namespace", Name: ref.Namespace}):
	case apierrors.IsForbidden(err) && o.session.Identity == "" && deniedByRBAC.MatchString(err.Error()):
		o.warn("you may not write " + ref.Kind + " objects, so the server has not checked them or filled in their defaults")
	case apierrors.IsConflict(err): // it was edited since it was read
	default:
		change.refused = err
		return nil, err
	}
	return inMemory()
}

func (o overlay) Apply(ctx context.Context, ref abi.Ref, apply engine.Apply) (*object.Object, error) {
	written, err := o.write(ctx, ref,
		func() (*object.Object, error) { return o.session.DryApply(ctx, ref, apply) },
		func() (*object.Object, error) { return o.memory.Apply(ctx, unanchored(ref), apply) })
	o.define(ref, written)
	return written, err
}

// define notes the kind of a CRD that was written. The server would go by the former one, or by none.
func (o overlay) define(ref abi.Ref, written *object.Object) {
	if written != nil && ref.Kind == "CustomResourceDefinition" {
		group, kind := written.Get("spec.group").Str, written.Get("spec.names.kind").Str
		o.defined[identity{target: ref.Target.String(), group: group, kind: kind}] = true
		o.memory.Define(group, kind, written.Get("spec.scope").Str != "Cluster")
	}
}

func (o overlay) Patch(ctx context.Context, ref abi.Ref, manager string, patch []byte) (*object.Object, error) {
	if err := o.edit(ctx, ref); err != nil {
		return nil, err
	}
	return o.memory.Patch(ctx, unanchored(ref), manager, patch)
}

func (o overlay) Delete(ctx context.Context, ref abi.Ref, uid, version string) (*object.Object, error) {
	if err := o.edit(ctx, ref); err != nil {
		return nil, err
	}
	return o.memory.Delete(ctx, unanchored(ref), uid, version)
}

func (o overlay) Token(ctx context.Context, account abi.Ref, seconds int64, audiences []string) (string, error) {
	if _, err := o.touch(ctx, account); err != nil {
		return "", err
	}
	return o.memory.Token(ctx, unanchored(account), seconds, audiences)
}

// edit comes before a write that only memory sees, after which the server's word on the object is void.
func (o overlay) edit(ctx context.Context, ref abi.Ref) error {
	_, err := o.touch(ctx, ref)
	if err == nil {
		o.changes[identityOf(ref)].refused = nil
	}
	return err
}
