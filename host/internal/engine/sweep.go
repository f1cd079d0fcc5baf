package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

// claim is another parent's hold on an object, which a request takes off.
type claim struct {
	request int
	name    string
	// key is the annotation with its mark, if it has one.
	key      string
	released bool
}

// claimsIn finds the claims in the requests. Where a place sweeps itself, a
// finalizer is one also without a mark: another operator may have made it.
func (p Plan) claimsIn() (claims []claim) {
	for i, r := range p.requests {
		marked := map[string]claim{}
		for key, mark := range inventory.Claims(r.live) {
			marked[mark.Claim()] = claim{i, mark.Claim(), key, mark.Released}
		}
		for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.strip.Finalizers, r.strip.Labels)))) {
			_, isLabel := r.live.Labels[name]
			isFinalizer := slices.Contains(r.live.Finalizers, name)
			if c, ok := marked[name]; ok && c.key != p.owner.ShareKey() && (isFinalizer || isLabel) {
				claims = append(claims, c)
			} else if !ok && isFinalizer && r.Ref == p.self && p.places(r.Ref) && !slices.Contains(p.record.Declared, name) {
				claims = append(claims, claim{request: i, name: name})
			}
		}
	}
	return claims
}

// sweeping is the plan in which others' claims stay until they have been asked
// for throughout the RestoreWait, and for as long as a parent may be theirs. A
// delete that comes with such a request waits with it.
func (v *view) sweeping(ctx context.Context, p Plan) Plan {
	claims, noteKey := p.claimsIn(), inventory.VanishedPrefix+v.Plugin.Name
	if len(claims) == 0 {
		return p.annotating(noteKey, "")
	}
	p.requests = slices.Clone(p.requests)
	keep := func(c claim, why *Problem) {
		r := &p.requests[c.request]
		isIt := func(name string) bool { return name == c.name }
		r.deletes, r.strip.Finalizers, r.strip.Labels = false, slices.DeleteFunc(r.strip.Finalizers, isIt), slices.DeleteFunc(r.strip.Labels, isIt)
		p.problems = append(p.problems, why)
	}
	var names []string
	since := createdAt(v.Parent)
	claims = slices.DeleteFunc(claims, func(c claim) bool {
		r := p.requests[c.request]
		if c.released {
			keep(c, nil)
		} else if names = append(names, r.Ref.String()+" "+c.name); createdAt(r.live).After(since) {
			since = createdAt(r.live)
		}
		return c.released
	})
	if len(claims) == 0 {
		return p.annotating(noteKey, "")
	}

	// The note is of these very claims, and of this life of the objects: a backup may bring an old one.
	asked := inventory.Hash(object.Encode(names))
	noted, of, _ := strings.Cut(v.Parent.Annotations[noteKey], " ")
	began, err := time.Parse(time.RFC3339, noted)
	news := err != nil || of != asked || began.Before(since)
	if news {
		began = v.Now.UTC().Truncate(time.Second)
	}
	if due := began.Add(v.RestoreWait); v.Now.Before(due) {
		why := waiting(ReasonVanished, "%s keeps the claim %s until %s, since its parent may yet be restored",
			p.requests[claims[0].request].Ref, claims[0].name, due.Format(time.RFC3339))
		if len(claims) > 1 {
			why.Message += fmt.Sprintf("; so it is with %d more", len(claims)-1)
		}
		for _, c := range claims {
			keep(c, why)
		}
		if p.outcome.runAt(due); news {
			p.outcome.Events = append(p.outcome.Events, *why)
		}
		return p.annotating(noteKey, began.Format(time.RFC3339)+" "+asked)
	}

	namesakes, err := v.namesakes(ctx, claims)
	if err != nil {
		return p.withheld(problemOf(err, ReasonUnreachable))
	}
	for _, c := range claims {
		r := &p.requests[c.request]
		if parent := namesakes[c.key]; parent != nil && v.mayWant(parent, r.Ref) {
			keep(c, stalled(ReasonVanished, "%s keeps the claim %s, which %s had before it was restored or made again", r.Ref, c.name, parent.Ref(abi.Target{})))
			continue
		}
		if r.frees = true; c.key != "" {
			r.strip.Annotations = append(r.strip.Annotations, c.key)
		}
		// The note goes with the claim, or else in the next pass.
		if p.observed[inventory.KeyOf(r.Ref)] = true; r.Ref == v.self {
			r.strip.Annotations = append(r.strip.Annotations, noteKey)
		}
	}
	return p
}

// namesakes finds the plugin's parents that the claims' marks name, whatever their UID.
func (v *view) namesakes(ctx context.Context, claims []claim) (map[string]*object.Object, error) {
	found := map[string]*object.Object{}
	for _, c := range claims {
		if c.key != "" {
			found[c.key] = nil
		}
	}
	plugin, home := v.Plugin.Name, v.Home // the filter outlives the pass
	keyOf := func(o *object.Object) string { return inventory.OwnerOf(plugin, o.Ref(home)).ShareKey() }
	keys := slices.Sorted(maps.Keys(found))
	named := object.Where(strings.Join(keys, " "), func(o *object.Object) bool {
		_, ok := slices.BinarySearch(keys, keyOf(o))
		return ok
	})
	for _, kind := range v.Plugin.Parents {
		if len(keys) == 0 || kind.Finalizer == "" || kind.Home != v.Kind.Home {
			continue
		}
		ref := abi.Ref{APIVersion: kind.APIVersion, Kind: kind.Kind}
		parents, err := v.fetch(ctx, ref, named)
		if err != nil && !absent(err) {
			return nil, v.unread(ctx, ref, err)
		}
		for _, parent := range parents {
			found[keyOf(parent)] = parent
		}
	}
	return found, nil
}

// mayWant reports whether another parent has an object on record, or has no record to tell by.
func (s *scope) mayWant(parent *object.Object, ref abi.Ref) bool {
	record, err := inventory.Decode(parent.Annotations[s.recordKey()])
	_, recorded := record.Entries[inventory.KeyOf(ref)]
	return err != nil || recorded || len(record.Entries) == 0
}
