package engine

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/plugin"
	"github.com/tenon/tenon/host/internal/policy"
	"github.com/tenon/tenon/sdk/abi"
)

// removal is the decision on an object that is no longer wanted, or that the
// plugin asks to delete or to take metadata off.
type removal struct {
	inventory.Entry
	key  inventory.Key
	live *object.Object
	mark inventory.Mark
	// reason, if set, is why the object is to be deleted, as tenon.cleanup is told.
	reason string
	// strip is the metadata that the plugin asks to remove.
	strip abi.Removal
	// unknown says that the object could not be read.
	unknown bool
	problem *Problem
	// done takes the entry off the inventory.
	done bool
}

// planPrune decides on the entries that a complete result leaves out.
func (p *Pass) planPrune(ctx context.Context) {
	// A write that could not be admitted may lack the namespace that its entry has.
	refs := slices.Clone(p.result.Keep)
	for _, w := range p.writes {
		if !w.unrecorded() {
			refs = append(refs, w.Ref)
		}
	}
	wanted, retained := p.onRecord(refs), p.retained(p.result.Retain)
	namesakes := map[[2]string][]abi.Ref{}
	for key, entry := range p.nextRecord().Entries {
		if _, old := p.record.Entries[key]; wanted[key] || !old {
			name := [2]string{key.Kind, key.Name}
			namesakes[name] = append(namesakes[name], entry.Ref)
		}
	}
	for _, entry := range p.record.Sorted() {
		if key := inventory.KeyOf(entry.Ref); !wanted[key] {
			entry.Retain = retained[key]
			r := p.planRemoval(ctx, entry, "pruned")
			p.spareIfWanted(ctx, r, namesakes[[2]string{key.Kind, key.Name}])
			p.removals = append(p.removals, r)
		}
	}
	p.gate(ctx)
}

// spareIfWanted drops an entry whose object is still wanted under another API
// group, or by another way to its cluster.
func (p *Pass) spareIfWanted(ctx context.Context, r *removal, namesakes []abi.Ref) {
	for _, ref := range namesakes {
		if r.done || r.live == nil || ref.Namespace != "" && r.live.Namespace != "" && ref.Namespace != r.live.Namespace {
			continue
		}
		twin := &removal{Entry: inventory.Entry{Ref: ref}}
		if err := p.find(ctx, twin); err != nil && !absent(err) {
			r.problem = problemOf(err, ReasonUnreachable)
		} else if twin.live != nil && twin.live.UID == r.live.UID {
			r.reason, r.problem, r.done = "", nil, true
		}
	}
}

// retained finds the entries to leave in place: those named, and those that are now only made sure of.
func (p *Pass) retained(named []abi.Ref) map[inventory.Key]bool {
	named = slices.Clone(named)
	for _, w := range p.writes {
		if w.unrecorded() {
			named = append(named, w.Ref)
		}
	}
	return p.onRecord(named)
}

// planTeardown decides on every entry. A teardown begins only when it can go all the way.
func (p *Pass) planTeardown(ctx context.Context) {
	// Nothing can be written to a target that is gone, and nothing there needs it.
	p.writes = slices.DeleteFunc(p.writes, func(w *write) bool { return w.gone })
	if p.Kind.Finalizer == "" || slices.ContainsFunc(p.writes, func(w *write) bool { return w.needed || w.problem != nil }) {
		p.gate(ctx)
		return
	}
	p.record = p.nextRecord()
	retained := p.retained(slices.Concat(p.result.Retain, p.result.Keep))
	for _, entry := range p.record.Sorted() {
		key := inventory.KeyOf(entry.Ref)
		entry.Retain = entry.Retain || retained[key]
		p.removals = append(p.removals, p.planRemoval(ctx, entry, "parentDeleted"))
	}
	p.gate(ctx)
	for _, r := range slices.Concat(p.requested, p.removals) {
		if r.problem != nil {
			p.problems = append(p.problems, r.problem)
		}
	}
	if p.tearingDown = len(p.problems) == 0; !p.tearingDown {
		p.requested, p.removals = nil, nil
	}
}

// onRecord finds entries by a plugin's Refs, with no request to their targets.
func (p *Pass) onRecord(refs []abi.Ref) map[inventory.Key]bool {
	found := map[inventory.Key]bool{}
	for _, ref := range refs {
		ref.Target = p.local(ref.Target)
		key := inventory.KeyOf(ref)
		for _, key.Namespace = range []string{ref.Namespace, "", p.Parent.Namespace} {
			if _, ok := p.record.Entries[key]; ok && (ref.Namespace == "" || key.Namespace == ref.Namespace || key.Namespace == "") {
				found[key] = true
				break
			}
		}
	}
	return found
}

func (p *Pass) planRemoval(ctx context.Context, entry inventory.Entry, reason string) *removal {
	r := &removal{Entry: entry, key: inventory.KeyOf(entry.Ref)}
	err := p.find(ctx, r)
	switch {
	case err != nil && Abandons(p.Parent, entry.Target):
		r.done = true
		p.tell("Abandoned", r.Ref)
		return r
	case absent(err):
		r.done = true
		return r
	case err != nil:
		r.unknown, r.reason, r.problem = true, reason, problemOf(err, ReasonUnreachable)
		if entry.Target != (abi.Target{}) {
			r.problem.Message += "; to leave what is there behind, set the annotation " + AbandonKey + ": " + entry.Target.String()
		}
		return r
	}

	var ours bool
	r.mark, ours = p.owner.MarkOn(r.live)
	retain := r.mark.Retain || entry.Retain
	switch {
	case !ours, r.Ref == p.self && p.Parent.Deleting(), retain && !r.mark.Shared:
		r.done = true
	case r.live.Deleting() || retain:
	case !r.mark.Shared:
		r.reason = reason
	case r.mark.Holds() && !r.sharedWithOthers():
		r.reason = "released"
	}
	return r
}

func (r *removal) sharedWithOthers() bool {
	ours := r.mark.Holder.Prefix + r.mark.Holder.Name
	return slices.ContainsFunc(inventory.Holders(r.live, r.mark.Holder), func(holder string) bool { return holder != ours })
}

// find reads an entry's object. That it is absent or not ours is confirmed with
// the server, since the entry is then dropped and the object never looked for again.
func (p *Pass) find(ctx context.Context, r *removal) error {
	ref, err := p.admit(ctx, plugin.Write, r.Ref, true)
	if err == nil || errors.Is(err, ErrNotServed) {
		// Whoever edits the parent can write an entry, so only its admitted form is used.
		r.Ref = ref
	}
	if err == nil {
		r.live, err = p.get(ctx, ref)
	}
	if _, ours := p.owner.MarkOn(r.live); ours || err != nil && !errors.Is(err, ErrNotServed) {
		return err
	}
	if r.live, err = p.reader.Confirm(ctx, p.world(ref)); err != nil {
		return p.unread(ctx, ref, err)
	}
	if r.live != nil {
		r.APIVersion = r.live.APIVersion
	}
	return nil
}

// planRequests decides on the plugin's own deletes and removals of metadata.
func (p *Pass) planRequests(ctx context.Context) error {
	byKey := map[inventory.Key]*removal{}
	request := func(verb plugin.Verb, ref abi.Ref) (*removal, error) {
		if ref.Target = p.local(ref.Target); verb != plugin.Read || ref != p.self {
			var err error
			if verb == plugin.Read {
				verb = plugin.Write
			}
			if ref, err = p.admit(ctx, verb, ref, true); absent(err) {
				return new(removal), nil
			} else if err != nil {
				return nil, err
			}
		}
		key := inventory.KeyOf(ref)
		live, read := p.seen[seenKey{key, ref.APIVersion}]
		if ref == p.self {
			live, read = p.Parent, true
		}
		if !read || ref != p.self && !p.observed[key] && !p.observed[kindKey(key)] {
			return nil, stalled(ReasonPluginFailed, "plugin %q deletes or edits %s without having read it", p.Plugin.Name, ref)
		}
		if byKey[key] == nil {
			byKey[key] = &removal{Entry: inventory.Entry{Ref: ref}, key: key, live: live}
			if live != nil {
				p.requested = append(p.requested, byKey[key])
			}
		}
		return byKey[key], nil
	}

	for _, ref := range p.result.Delete {
		r, err := request(plugin.Delete, ref)
		if err != nil {
			return err
		}
		if r.live != nil && !r.live.Deleting() && p.blind == nil {
			r.reason = "requested"
		}
	}
	for _, strip := range p.result.Remove {
		// The parent's own labels and annotations take no grant.
		verb := plugin.Read
		if len(strip.Finalizers) > 0 {
			verb = plugin.Write
		} else if len(strip.Labels)+len(strip.Annotations) == 0 {
			continue
		}
		if slices.ContainsFunc(strip.Annotations, func(key string) bool { return strings.HasPrefix(key, "tenon.dev/") }) ||
			slices.Contains(strip.Finalizers, p.Kind.Finalizer) && strip.Ref.Kind == p.self.Kind && strip.Ref.Name == p.self.Name {
			return stalled(ReasonPluginFailed, "plugin %q removes the host's own metadata from %s", p.Plugin.Name, strip.Ref)
		}
		r, err := request(verb, strip.Ref)
		if err != nil {
			return err
		}
		r.strip.Finalizers = append(r.strip.Finalizers, strip.Finalizers...)
		r.strip.Labels = append(r.strip.Labels, strip.Labels...)
		r.strip.Annotations = append(r.strip.Annotations, strip.Annotations...)
	}
	for _, r := range p.requested {
		if after, changed := stripped(r.live, r.strip); changed {
			question := policy.Apply{Target: policyName(r.Target), Object: forPolicy(after), Existing: forPolicy(r.live)}
			if why := p.judge("apply", r.Ref, p.asker.Apply(ctx, question)); why != "" {
				r.problem = stalled(ReasonDenied, "editing %s is denied: %s", r.Ref, why)
			}
		}
	}
	return nil
}

// gate asks tenon.cleanup about every delete of the pass, before the first is made.
func (p *Pass) gate(ctx context.Context) {
	deletes := slices.DeleteFunc(slices.Concat(p.requested, p.removals), func(r *removal) bool { return r.reason == "" })
	for _, r := range deletes {
		if r.problem != nil && !r.unknown {
			continue
		}
		held, retained := p.mayDelete(ctx, r.Ref, r.live, r.reason, len(deletes))
		switch {
		case retained:
			r.reason, r.problem, r.Retain, r.done = "", nil, true, !r.mark.Shared
		case held != nil && !r.unknown:
			r.problem = held
		}
	}
}

func (p *Pass) mayDelete(ctx context.Context, ref abi.Ref, live *object.Object, reason string, deleting int) (held *Problem, retained bool) {
	if err := p.granted(plugin.Delete, ref); err != nil {
		return problemOf(err, ReasonNotGranted), false
	}
	if live == nil {
		live = &object.Object{APIVersion: ref.APIVersion, Kind: ref.Kind, Meta: object.Meta{Namespace: ref.Namespace, Name: ref.Name}}
	}
	verdict := p.asker.Cleanup(ctx, policy.Cleanup{
		Target: policyName(ref.Target), Object: forPolicy(live), Reason: reason, Deleting: deleting, Total: max(deleting, len(p.record.Entries)),
	})
	if why := p.judge("cleanup", ref, verdict); why != "" {
		return stalled(ReasonHeld, "deleting %s is held: %s", ref, why), false
	}
	if len(verdict.Retain) > 0 {
		p.outcome.Events = append(p.outcome.Events, Problem{Reason: "Retained", Message: ref.String() + " is left in place: " + strings.Join(verdict.Retain, "; ")})
	}
	return nil, len(verdict.Retain) > 0
}

// tell adds an object to the Event with that reason.
func (p *Pass) tell(reason string, ref abi.Ref) {
	for i, event := range p.outcome.Events {
		if event.Reason == reason {
			p.outcome.Events[i].Message += ", " + ref.String()
			return
		}
	}
	p.outcome.Events = append(p.outcome.Events, Problem{Reason: reason, Message: reason + " " + ref.String()})
}
