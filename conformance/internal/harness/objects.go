package harness

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/tenon/tenon/conformance/internal/kube"
)

// Unique returns prefix with a random suffix, for objects on a shared cluster.
func Unique(prefix string) string { return prefix + "-" + rand.String(6) }

// Namespace creates a namespace with a unique name.
func (c *Cluster) Namespace() string {
	c.t.Helper()
	name := Unique("test")
	namespaces.Store(name, true)
	c.Apply(kube.Namespace.Named("", name).New(nil).String())
	return name
}

// namespaces are those that Namespace made.
var namespaces sync.Map

// Apply applies a YAML stream, waiting for kinds that are not served yet, and
// returns its last object. With args, text is a format for fmt.Sprintf.
func (c *Cluster) Apply(text string, args ...any) kube.Object {
	c.t.Helper()
	objects, err := c.apply(format(text, args))
	if c.workspace && apierrors.IsForbidden(err) {
		Eventually(c.t, func() error {
			if objects, err = c.apply(format(text, args)); apierrors.IsForbidden(err) {
				return err
			}
			return nil
		})
	}
	Check(c.t, err)
	if len(objects) == 0 {
		c.t.Fatal("nothing to apply")
	}
	return objects[len(objects)-1]
}

// TryApply is Apply for objects that the server may refuse.
func (c *Cluster) TryApply(text string, args ...any) error {
	_, err := c.apply(format(text, args))
	return err
}

func (c *Cluster) apply(text string) ([]kube.Object, error) {
	if c.external {
		objects, err := kube.Parse(text)
		if err != nil {
			return nil, err
		}
		for _, o := range objects {
			if _, err := c.Client.Get(Context(c.t), o); absent(err) {
				c.t.Cleanup(func() { _ = c.Client.Delete(Context(c.t), o) })
			}
		}
	}
	return c.Client.Apply(Context(c.t), text)
}

func format(text string, args []any) string {
	if len(args) == 0 {
		return text
	}
	return fmt.Sprintf(text, args...)
}

func absent(err error) bool { return apierrors.IsNotFound(err) || meta.IsNoMatchError(err) }

// ApplySecret applies a Secret with one key.
func (c *Cluster) ApplySecret(namespace, name, key, value string) kube.Object {
	c.t.Helper()
	return c.Apply(kube.Secret.Named(namespace, name).New(map[string]any{"data": map[string]any{key: []byte(value)}}).String())
}

// Get reads an object that must exist.
func (c *Cluster) Get(r kube.Referent) kube.Object {
	c.t.Helper()
	o, err := c.Client.Get(Context(c.t), r)
	Check(c.t, err)
	return o
}

// Exists reports whether the object is there now.
func (c *Cluster) Exists(r kube.Referent) bool {
	c.t.Helper()
	_, err := c.Client.Get(Context(c.t), r)
	if absent(err) {
		return false
	}
	Check(c.t, err)
	return true
}

// List reads the objects of a kind in a namespace, or in all if it is empty.
func (c *Cluster) List(kind kube.Kind, namespace string, options ...client.ListOption) []kube.Object {
	c.t.Helper()
	objects, err := c.Client.List(Context(c.t), kind, namespace, options...)
	Check(c.t, err)
	return objects
}

// Patch sends a merge patch written in YAML, such as `spec: {replicas: 2}`.
func (c *Cluster) Patch(r kube.Referent, patch string, args ...any) kube.Object {
	c.t.Helper()
	o, err := c.Client.Patch(Context(c.t), r, format(patch, args))
	Check(c.t, err)
	return o
}

// PatchStatus is Patch for the status subresource, such as `status: {phase: Ready}`.
func (c *Cluster) PatchStatus(r kube.Referent, patch string, args ...any) kube.Object {
	c.t.Helper()
	o, err := c.Client.PatchStatus(Context(c.t), r, format(patch, args))
	Check(c.t, err)
	return o
}

// Delete starts an object's deletion, and does not wait.
func (c *Cluster) Delete(r kube.Referent, options ...client.DeleteOption) {
	c.t.Helper()
	Check(c.t, c.Client.Delete(Context(c.t), r, options...))
}

// Wait waits until the object exists and passes check. On failure it prints the object.
func (c *Cluster) Wait(r kube.Referent, check func(kube.Object) error) kube.Object {
	c.t.Helper()
	ctx := Context(c.t)
	var seen kube.Object
	err := kube.Poll(ctx, func() error {
		o, err := c.Client.Get(ctx, r)
		if err != nil {
			return err
		}
		seen = o
		return check(o)
	})
	if err != nil {
		c.t.Fatalf("%s: %v\n%s", r.Ref(), err, describe(seen))
	}
	return seen
}

func describe(o kube.Object) []byte {
	if o.Unstructured == nil {
		return nil
	}
	o.SetManagedFields(nil)
	if o.GetKind() == "Secret" {
		delete(o.Object, "data")
	}
	text, _ := yaml.Marshal(o.Object)
	return text
}

// WaitExists waits until the object exists.
func (c *Cluster) WaitExists(r kube.Referent) kube.Object {
	c.t.Helper()
	return c.Wait(r, func(kube.Object) error { return nil })
}

// WaitField waits until the field at a gjson path prints as want does.
func (c *Cluster) WaitField(r kube.Referent, path string, want any) kube.Object {
	c.t.Helper()
	return c.Wait(r, func(o kube.Object) error {
		if got := o.Text(path); got != fmt.Sprint(want) {
			return fmt.Errorf("%s is %q, want %q", path, got, fmt.Sprint(want))
		}
		return nil
	})
}

// WaitCondition waits until a condition has the status and its reason or message
// contains each of texts. A condition that names an older generation does not count.
func (c *Cluster) WaitCondition(r kube.Referent, conditionType, status string, texts ...string) kube.Object {
	c.t.Helper()
	return c.Wait(r, func(o kube.Object) error {
		got := o.Condition(conditionType)
		if string(got.Status) != status {
			return fmt.Errorf("condition %s is %q, want %q", conditionType, got.Status, status)
		}
		if got.ObservedGeneration != 0 && got.ObservedGeneration != o.GetGeneration() {
			return fmt.Errorf("condition %s is of generation %d, want %d", conditionType, got.ObservedGeneration, o.GetGeneration())
		}
		for _, text := range texts {
			if !strings.Contains(got.Reason+": "+got.Message, text) {
				return fmt.Errorf("condition %s says %q, want %q in it", conditionType, got.Reason+": "+got.Message, text)
			}
		}
		return nil
	})
}

// WaitGone waits until the object does not exist.
func (c *Cluster) WaitGone(r kube.Referent) {
	c.t.Helper()
	ctx := Context(c.t)
	Check(c.t, kube.Poll(ctx, func() error {
		o, err := c.Client.Get(ctx, r)
		if absent(err) {
			return nil
		} else if err != nil {
			return err
		}
		return fmt.Errorf("%s is still there\n%s", r.Ref(), describe(o))
	}))
}

// Events lists the object's Events, each as "Type Reason: message".
func (c *Cluster) Events(r kube.Referent) []string {
	c.t.Helper()
	ref := r.Ref()
	var events []string
	for _, event := range c.List(kube.Event, ref.Namespace, client.MatchingFields{"involvedObject.kind": ref.Kind, "involvedObject.name": ref.Name}) {
		events = append(events, event.Text("type")+" "+event.Text("reason")+": "+event.Text("message"))
	}
	return events
}

// WaitEvent waits until one of the object's Events contains text.
func (c *Cluster) WaitEvent(r kube.Referent, text string) {
	c.t.Helper()
	Eventually(c.t, func() error {
		events := strings.Join(c.Events(r), "\n")
		if !strings.Contains(events, text) {
			return errors.New(r.Ref().String() + " has no Event with " + text + ", only:\n" + events)
		}
		return nil
	})
}
