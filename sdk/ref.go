package sdk

import (
	"fmt"

	"github.com/tenon/tenon/sdk/abi"
)

// Target names a cluster or kcp workspace. The zero Target holds the parent.
type Target = abi.Target

// KubeconfigSecret names the kubeconfig of a [Target], on the hosting cluster.
type KubeconfigSecret = abi.Kubeconfig

// Anchor names the object that a [Target] stands or falls with.
type Anchor = abi.Anchor

// Host is the cluster that Tenon runs on.
var Host = Target{Host: true}

// Ref names an object that decodes into T.
type Ref[T any] struct {
	abi.Ref
	declared *abi.Write
	test     func(*T) string
}

// Named returns a Ref on the parent's cluster. The namespace of a
// cluster-scoped kind is ignored.
func (k Kind[T]) Named(namespace, name string) Ref[T] {
	return Ref[T]{Ref: abi.Ref{APIVersion: k.APIVersion, Kind: k.Kind, Namespace: namespace, Name: name}}
}

// On returns the Ref of the same name on another target.
func (r Ref[T]) On(target Target) Ref[T] {
	r.Target = target
	return r
}

// Get reads the object, and returns nil if it or its kind is absent. The read
// is recorded: a change, or the object's arrival, runs the plugin again.
func (r Ref[T]) Get(c *Context) (*T, error) {
	answer, err := c.query(abi.Query{Get: &r.Ref})
	if err != nil {
		return nil, err
	}
	return r.decode(answer)
}

// Ours reports whether the object exists and carries this parent's mark.
func (r Ref[T]) Ours(c *Context) (bool, error) {
	answer, err := c.query(abi.Query{Get: &r.Ref})
	return answer.Ours, err
}

// Apply declares that the object should have these fields. Nothing is written
// until the plugin returns. The Ref supplies kind and name, and status is
// ignored. Await the Ref that it returns.
func (r Ref[T]) Apply(c *Context, fields T, options ...Option) Ref[T] {
	r.declared = r.write(c, fields, options)
	c.result.Writes = append(c.result.Writes, *r.declared)
	return r
}

func (r Ref[T]) write(c *Context, fields T, options []Option) *abi.Write {
	write := &abi.Write{Ref: r.Ref, Object: c.encode(&fields), Wave: c.wave}
	if secret, ok := any(&fields).(*Secret); ok {
		write.Data = secret.Data
	}
	for _, option := range options {
		option(&write.Options)
	}
	return write
}

// Until replaces the readiness test, which by default is kstatus, except that
// a Job must be Complete. The test says why the object is not ready, or "".
func (r Ref[T]) Until(test func(*T) string) Ref[T] {
	r.test = test
	return r
}

// Exists makes the object count as ready once it exists as declared.
func (r Ref[T]) Exists() Ref[T] { return r.Until(func(*T) string { return "" }) }

// Ready is [Context.Await] for one object, without ending the wave. Its error
// has the reason "Blocked" when the write is denied or in conflict.
func (r Ref[T]) Ready(c *Context) error {
	if c.Preview {
		return nil
	}
	query := abi.Query{Ready: &r.Ref}
	if r.declared != nil {
		query = abi.Query{Check: r.declared}
	}
	answer, err := c.query(query)
	if err != nil {
		return err
	}
	why := answer.Pending
	switch {
	case answer.Blocked:
		return Because("Blocked", Wait("%s", why))
	case why != "":
	case r.test == nil:
		why = answer.Unready
	default:
		live, err := r.decode(answer)
		if err != nil {
			return err
		}
		why = r.test(live)
	}
	if why != "" {
		return Wait("%s: %s", r.Ref, why)
	}
	return nil
}

// Keep leaves an object that an earlier pass wrote exactly as it is.
func (r Ref[T]) Keep(c *Context) { c.result.Keep = append(c.result.Keep, r.Ref) }

// Retain lets go of an object that an earlier pass wrote, without deleting it.
func (r Ref[T]) Retain(c *Context) { c.result.Retain = append(c.result.Retain, r.Ref) }

// Delete deletes the object as this call read it, if policy agrees.
func (r Ref[T]) Delete(c *Context) { c.result.Delete = append(c.result.Delete, r.Ref) }

// RemoveFinalizers takes finalizers off the parent, or off an object that this call read.
// Another parent's claim comes off only once that parent has had time to be restored.
func (r Ref[T]) RemoveFinalizers(c *Context, finalizers ...string) {
	c.result.Remove = append(c.result.Remove, abi.Removal{Ref: r.Ref, Finalizers: finalizers})
}

// RemoveLabels takes labels off the parent, or off an object that this call read.
func (r Ref[T]) RemoveLabels(c *Context, keys ...string) {
	c.result.Remove = append(c.result.Remove, abi.Removal{Ref: r.Ref, Labels: keys})
}

// RemoveAnnotations takes annotations off the parent, or off an object that this call read.
func (r Ref[T]) RemoveAnnotations(c *Context, keys ...string) {
	c.result.Remove = append(c.result.Remove, abi.Removal{Ref: r.Ref, Annotations: keys})
}

func (r Ref[T]) decode(answer abi.Answer) (*T, error) {
	if answer.Object == nil {
		return nil, nil
	}
	live, err := decode[T](answer.Object)
	if err != nil {
		return nil, fmt.Errorf("decode %s: %w", r.Ref, err)
	}
	return live, nil
}
