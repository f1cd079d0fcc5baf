package contract_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
)

// repairsDrift edits a field of each child, and then deletes each.
func (r *run) repairsDrift() error {
	disturbed := false
	for _, disturb := range []func(applied, live kube.Object) (repaired func() error){r.edit, r.remove} {
		var repairs []func() error
		for _, child := range r.children() {
			if child.GetKind() == kube.Job.Kind {
				continue // one that has run is history, and a plugin may rightly not run it again
			}
			// One that is absent or unmarked was pruned or let go of.
			if live, err := r.Client.Get(harness.Context(r.t), child); err == nil && isMarked(live) {
				if repaired := disturb(child, live); repaired != nil {
					repairs, disturbed = append(repairs, repaired), true
				}
			} else if !apierrors.IsNotFound(err) {
				harness.Check(r.t, err)
			}
		}
		if err := r.until(func() (err error) {
			for _, repaired := range repairs {
				err = errors.Join(err, repaired())
			}
			return err
		}); err != nil {
			return err
		}
		if err := r.until(r.atRest); err != nil {
			return r.explain(fmt.Errorf("after drift: %w", err))
		}
	}
	if !disturbed {
		return unchecked("the plugin made nothing that can be edited or deleted")
	}
	return nil
}

// edit changes the first declared field that the server lets it change.
func (r *run) edit(applied, live kube.Object) (repaired func() error) {
	if !maintained(applied) {
		return nil
	}
	declared := maps.Clone(applied.Object)
	delete(declared, "apiVersion")
	delete(declared, "kind")
	delete(declared, "metadata")
	if applied.GetKind() == kube.Secret.Kind {
		declared = nil // a random value is whatever the Secret holds
	}
	for _, path := range slices.Concat(leaves(declared), leaves(applied.Object["metadata"].(map[string]any)["labels"], "metadata", "labels")) {
		var steps []string
		var pointer string
		for _, key := range path {
			steps = append(steps, gjson.Escape(key))
			pointer += "/" + strings.NewReplacer("~", "~0", "/", "~1").Replace(key)
		}
		field := strings.Join(steps, ".")
		before := live.Field(field)
		var value any = before.Str + "x"
		switch before.Type {
		case gjson.Number:
			value = before.Int() + 1
		case gjson.True, gjson.False:
			value = !before.Bool()
		}
		patch, _ := json.Marshal([]map[string]any{{"op": "replace", "path": pointer, "value": value}})
		edited := live.Ref().New(nil)
		err := r.Client.Raw.Patch(harness.Context(r.t), edited.Unstructured, client.RawPatch(types.JSONPatchType, patch), client.FieldOwner("drift"))
		if err != nil || edited.Field(field).Raw == before.Raw {
			continue
		}
		return func() error {
			now, err := r.Client.Get(harness.Context(r.t), live)
			if got := now.Field(field).Raw; err == nil && got != before.Raw {
				return fmt.Errorf("%s: %s was edited and stays %s, not %s", live.Ref(), strings.Join(path, "."), got, before.Raw)
			}
			return err
		}
	}
	return nil
}

// maintained is false for an object that is created once, whose mark has no hash of its fields.
func maintained(o kube.Object) bool {
	for key, value := range o.GetAnnotations() {
		if key == "tenon.dev/applied" && strings.Contains(value, "hash=") || strings.HasPrefix(key, "tenon.dev/applied.") {
			return true
		}
	}
	return false
}

// leaves lists the paths of the scalars in value. It keeps out of lists, where an
// edited key makes the item someone else's, and the host rightly leaves it.
func leaves(value any, at ...string) (paths [][]string) {
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			paths = append(paths, leaves(value[key], append(slices.Clone(at), key)...)...)
		}
	case string, int64, bool:
		paths = append(paths, at)
	}
	return paths
}

// remove deletes a child, unless that would hang or take other objects along.
// One that the plugin holds by a finalizer loses that instead.
func (r *run) remove(applied, live kube.Object) (repaired func() error) {
	for _, finalizer := range applied.GetFinalizers() {
		if removed, _ := r.Client.EnsureFinalizer(harness.Context(r.t), live, finalizer, false); removed {
			return func() error {
				if now, err := r.Client.Get(harness.Context(r.t), live); err != nil || !slices.Contains(now.GetFinalizers(), finalizer) {
					return fmt.Errorf("%s lost the finalizer %s and does not get it back", live.Ref(), finalizer)
				}
				return nil
			}
		}
	}
	if len(live.GetFinalizers()) > 0 || live.GetKind() == kube.Namespace.Kind || live.GetKind() == kube.CRD.Kind {
		return nil
	}
	r.Delete(live)
	return func() error {
		if now, err := r.Client.Get(harness.Context(r.t), live); err != nil || now.GetUID() == live.GetUID() {
			return fmt.Errorf("%s was deleted and does not come back", live.Ref())
		}
		return nil
	}
}
