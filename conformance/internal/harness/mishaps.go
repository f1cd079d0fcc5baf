package harness

import (
	"maps"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon/tenon/conformance/internal/kube"
)

// Wipe removes objects whatever their finalizers say, as the loss of a cluster does.
func (c *Cluster) Wipe(objects ...kube.Object) {
	c.t.Helper()
	for _, o := range objects {
		c.Delete(c.Patch(o, `metadata: {finalizers: null}`))
		c.WaitGone(o)
	}
}

// Restore creates saved objects in order, as Velero does: with a new UID, and
// with their labels, annotations and finalizers. Any status follows in a second request.
func (c *Cluster) Restore(withStatus bool, saved ...kube.Object) {
	c.t.Helper()
	for _, o := range saved {
		fields := maps.Clone(o.Object)
		delete(fields, "metadata")
		delete(fields, "status")
		fresh := o.Ref().New(fields)
		fresh.SetLabels(o.GetLabels())
		fresh.SetAnnotations(o.GetAnnotations())
		fresh.SetFinalizers(o.GetFinalizers())
		Check(c.t, c.Client.Raw.Create(Context(c.t), fresh.Unstructured, client.FieldOwner("restore")))
		if withStatus && o.Field("status").Exists() {
			c.PatchStatus(o, `{"status": %s}`, o.Field("status").Raw)
		}
	}
}

// Replace is "kubectl replace": the object keeps its UID, and loses the annotations and finalizers that the text lacks.
func (c *Cluster) Replace(text string, args ...any) kube.Object {
	c.t.Helper()
	objects, err := kube.Parse(format(text, args))
	Check(c.t, err)
	o := objects[0]
	Eventually(c.t, func() error {
		o.SetResourceVersion(c.Get(o).GetResourceVersion())
		return c.Client.Raw.Update(Context(c.t), o.Unstructured, client.FieldOwner("kubectl-replace"))
	})
	return o
}

// Serve adds a version to a CRD with one, and serves only the versions named.
// It waits for those: until then their 404 would pass for an object that is gone.
func (c *Cluster) Serve(crd kube.Referent, added string, served ...string) {
	c.t.Helper()
	first := c.Get(crd).Object["spec"].(map[string]any)["versions"].([]any)[0].(map[string]any)
	second := maps.Clone(first)
	second["name"], second["storage"] = added, false
	for _, version := range []map[string]any{first, second} {
		version["served"] = slices.Contains(served, version["name"].(string))
	}
	patched, err := c.Client.Patch(Context(c.t), crd, map[string]any{"spec": map[string]any{"versions": []any{first, second}}})
	Check(c.t, err)
	for _, version := range served {
		kind := kube.Kind{APIVersion: patched.Field("spec.group").Str + "/" + version, Kind: patched.Field("spec.names.kind").Str}
		Eventually(c.t, func() error {
			_, err := c.Client.List(Context(c.t), kind, "")
			return err
		})
	}
}

// Unchanged fails the test if an object has been written, replaced or deleted.
func (c *Cluster) Unchanged(before ...kube.Object) {
	c.t.Helper()
	for _, o := range before {
		if now := c.Get(o); now.GetResourceVersion() != o.GetResourceVersion() {
			c.t.Errorf("want it left alone:\n%s\ngot:\n%s", o, now)
		}
	}
}

// Kept fails the test if an object has been replaced or deleted.
func (c *Cluster) Kept(before ...kube.Object) {
	c.t.Helper()
	for _, o := range before {
		if now := c.Get(o); now.GetUID() != o.GetUID() || now.Deleting() {
			c.t.Fatalf("%s was deleted", o.Ref())
		}
	}
}
