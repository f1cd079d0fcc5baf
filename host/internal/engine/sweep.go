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
	key string
	// id stands for it in the note.
	id string
}

func claimID(on abi.Ref, name string) string {
	return inventory.Hash([]byte(on.String() + " " + name))[:8]
}

// vanished is the note on a parent of since when it has asked for each claim, by id.
// As an annotation, it is times that are each followed by their ids.
type vanished map[string]time.Time

func parseVanished(annotation string) vanished {
	note, since := vanished{}, time.Time{}
	for word := range strings.FieldsSeq(annotation) {
		if at, err := time.Parse(time.RFC3339, word); err == nil {
			since = at
		} else {
			note[word] = since
		}
	}
	return note
}

func (note vanished) String() string {
	ids := map[string][]string{}
	for _, id := range slices.Sorted(maps.Keys(note)) {
		at := note[id].Format(time.RFC3339)
		ids[at] = append(ids[at], id)
	}
	var words []string
	for _, at := range slices.Sorted(maps.Keys(ids)) {
		words = append(append(words, at), ids[at]...)
	}
	return strings.Join(words, " ")
}

// claimsIn finds the claims in the requests. Where a place sweeps itself, a
// finalizer is one also without a mark: another operator may have made it.
func (p Plan) claimsIn() (claims []claim) {
	for i, r := range p.requests {
		keys := map[string]string{}
		for key, mark := range inventory.Claims(r.live) {
			keys[mark.Claim()] = key
		}
		for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.strip.Finalizers, r.strip.Labels)))) {
			_, isLabel := r.live.Labels[name]
			isFinalizer := slices.Contains(r.live.Finalizers, name)
			key, marked := keys[name]
			if marked && key != p.owner.ShareKey() && (isFinalizer || isLabel) ||
				!marked && isFinalizer && r.Ref == p.self && p.places(r.Ref) && !slices.Contains(p.record.Declared, name) {
				claims = append(claims, claim{i, name, key, claimID(r.Ref, name)})
			}
		}
	}
	return claims
}

// sweeping is the plan in which another's claim stays until it has been asked
// for throughout the RestoreWait, and for as long as a parent may be its. A
// delete that comes with such a request waits with it.
func (v *view) sweeping(ctx context.Context, p Plan) Plan {
	claims, noteKey := p.claimsIn(), inventory.VanishedPrefix+v.Plugin.Name
	if len(claims) == 0 {
		return p.annotating(noteKey, "")
	}
	asked := p.requests
	p.requests = slices.Clone(asked)
	keep := func(c claim) {
		r := &p.requests[c.request]
		isIt := func(name string) bool { return name == c.name }
		r.deletes, r.strip.Finalizers, r.strip.Labels = false, slices.DeleteFunc(r.strip.Finalizers, isIt), slices.DeleteFunc(r.strip.Labels, isIt)
	}
	var early, due []claim
	noted, note := parseVanished(v.Parent.Annotations[noteKey]), vanished{}
	for _, c := range claims {
		live := p.requests[c.request].live
		// A parent that was released or orphaned keeps the object, unless someone deletes that.
		if inventory.Released(live, c.key) && !live.Deleting() {
			keep(c)
			continue
		}
		// A backup may bring a note from an earlier life of the objects.
		since := noted[c.id]
		if since.IsZero() || since.Before(createdAt(v.Parent)) || since.Before(createdAt(live)) {
			since = v.Now.UTC().Truncate(time.Second)
		}
		if note[c.id] = since; v.Now.Before(since.Add(v.RestoreWait)) {
			keep(c)
			early = append(early, c)
			p.outcome.runAt(since.Add(v.RestoreWait))
		} else {
			due = append(due, c)
		}
	}
	if len(early) > 0 {
		c := early[0]
		why := waiting(ReasonVanished, "%s keeps the claim %s until %s, since its parent may yet be restored",
			p.requests[c.request].Ref, c.name, note[c.id].Add(v.RestoreWait).Format(time.RFC3339))
		if len(early) > 1 {
			why.Message += fmt.Sprintf("; %d more claims wait too", len(early)-1)
		}
		if asked[c.request].deletes {
			why.Message += "; after that it is deleted"
		}
		p.problems = append(p.problems, why)
	}
	if len(early) > 0 || len(due) == 0 {
		p = p.annotating(noteKey, note.String())
	}

	namesakes, err := v.namesakes(ctx, due)
	if err != nil {
		return p.withheld(problemOf(err, ReasonUnreachable))
	}
	for _, c := range due {
		r := &p.requests[c.request]
		if parent := namesakes[c.key]; parent != nil && v.mayWant(parent, r.Ref) {
			keep(c)
			p.problems = append(p.problems, stalled(ReasonVanished, "%s keeps the claim %s, which %s had before it was restored or made again", r.Ref, c.name, parent.Ref(abi.Target{})))
			continue
		}
		if r.frees = true; c.key != "" {
			r.strip.Annotations = append(r.strip.Annotations, c.key)
		}
		p.observed[inventory.KeyOf(r.Ref)] = true // the next pass takes the note off
	}
	return p
}

// forgetting is the plan of a skipped parent without a note whose claims have left that parent.
// While they have not, the note may be that of another host, which does not skip it.
func (p Plan) forgetting() Plan {
	noteKey := inventory.VanishedPrefix + p.Plugin.Name
	note := parseVanished(p.Parent.Annotations[noteKey])
	for _, name := range slices.AppendSeq(slices.Clone(p.Parent.Finalizers), maps.Keys(p.Parent.Labels)) {
		if len(note) > 0 && !note[claimID(p.self, name)].IsZero() {
			return p
		}
	}
	return p.annotating(noteKey, "")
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
	named := object.Filter{}.Where(strings.Join(keys, " "), func(o *object.Object) bool {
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
