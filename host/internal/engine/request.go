package engine

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/plugin"
	"github.com/tenon/tenon/sdk/abi"
)

// request is the plugin's wish to delete an object that it has read, or to take metadata off it.
type request struct {
	abi.Ref
	live    *object.Object
	deletes bool
	strip   abi.Removal
	// frees says that strip has another parent's claim.
	frees   bool
	permit  *permit
	problem *Problem
}

func (r request) irreversible() bool {
	after, _ := stripped(r.live, r.strip)
	return r.problem == nil && (r.permit != nil || r.frees || len(after.Finalizers) < len(r.live.Finalizers))
}

// takesAway says that the request may delete, or take off a claim.
func (r request) takesAway() bool {
	_, changed := stripped(r.live, abi.Removal{Finalizers: r.strip.Finalizers, Labels: r.strip.Labels})
	return r.deletes || changed
}

// requests gathers them by object. Those for an object that does not exist are left out.
func (o *observer) requests(ctx context.Context, result abi.Result) (requests []request, _ error) {
	index := map[inventory.Key]int{}
	about := func(verb plugin.Verb, ref abi.Ref, granted bool) (*request, error) {
		if ref.Target = o.local(ref.Target); !granted || ref != o.self {
			var err error
			if ref, err = o.admit(ctx, verb, ref, true); absent(err) {
				return new(request), nil
			} else if err != nil {
				return nil, err
			}
		}
		key := inventory.KeyOf(ref)
		live, read := o.seen[seenKey{key, ref.APIVersion}]
		switch {
		case ref == o.self:
			live = o.Parent
		case !read || !o.observed[key] && !o.observed[kindKey(key)]:
			return nil, stalled(ReasonPluginFailed, "plugin %q deletes or edits %s without having read it", o.Plugin.Name, ref)
		case live == nil:
			return new(request), nil
		}
		if _, known := index[key]; !known {
			index[key], requests = len(requests), append(requests, request{Ref: ref, live: live})
		}
		return &requests[index[key]], nil
	}

	for _, ref := range result.Delete {
		r, err := about(plugin.Delete, ref, false)
		if err != nil {
			return nil, err
		}
		r.deletes = r.live != nil && !r.live.Deleting()
	}
	for _, strip := range result.Remove {
		if len(strip.Finalizers)+len(strip.Labels)+len(strip.Annotations) == 0 {
			continue
		}
		if slices.ContainsFunc(strip.Annotations, func(key string) bool { return strings.HasPrefix(key, "tenon.dev/") }) ||
			slices.Contains(strip.Finalizers, o.Kind.Finalizer) && strip.Ref.Kind == o.self.Kind && strip.Ref.Name == o.self.Name {
			return nil, stalled(ReasonPluginFailed, "plugin %q removes the host's own metadata from %s", o.Plugin.Name, strip.Ref)
		}
		// The parent's own labels and annotations take no grant.
		r, err := about(plugin.Write, strip.Ref, len(strip.Finalizers) == 0)
		if err != nil {
			return nil, err
		}
		r.strip.Finalizers = append(r.strip.Finalizers, strip.Finalizers...)
		r.strip.Labels = append(r.strip.Labels, strip.Labels...)
		r.strip.Annotations = append(r.strip.Annotations, strip.Annotations...)
	}
	return requests, nil
}

func stripped(live *object.Object, strip abi.Removal) (after *object.Object, changed bool) {
	after = new(*live)
	after.Labels, after.Annotations = maps.Clone(live.Labels), maps.Clone(live.Annotations)
	maps.DeleteFunc(after.Labels, func(key, _ string) bool { return slices.Contains(strip.Labels, key) })
	maps.DeleteFunc(after.Annotations, func(key, _ string) bool { return slices.Contains(strip.Annotations, key) })
	after.Finalizers = slices.DeleteFunc(slices.Clone(live.Finalizers), func(f string) bool { return slices.Contains(strip.Finalizers, f) })
	size := func(o *object.Object) int { return len(o.Labels) + len(o.Annotations) + len(o.Finalizers) }
	return after, size(after) != size(live)
}
