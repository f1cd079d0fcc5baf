package engine

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/plugin"
	"github.com/tenon/tenon/host/internal/policy"
	"github.com/tenon/tenon/sdk/abi"
)

const (
	maxQueries = 50_000
	// patience is the least time that a guest is kept waiting for an answer.
	patience = 10 * time.Millisecond
)

type reply struct {
	answer []byte
	err    error
}

// callGuest runs the plugin, unless an answer is slow.
func (o *observer) callGuest(ctx context.Context, parent *object.Object) (abi.Result, error) {
	seed := sha256.Sum256([]byte(o.Plugin.Name + "/" + parent.UID))
	request := object.Encode(abi.Request{
		Finalize: parent.Deleting(), APIVersion: parent.APIVersion, Kind: parent.Kind, Parent: o.forGuest(parent, abi.Target{}),
		Config: o.Plugin.Config, Now: o.Now.UTC(), Seed: hex.EncodeToString(seed[:16]), AssumeReady: o.AssumeReady,
	})
	var started time.Time
	queries, replies := 0, make(chan reply, 1)
	output, err := o.Plugin.Guest.Call(ctx, request, func(raw []byte) ([]byte, error) {
		if queries++; queries == 1 {
			started = time.Now()
		} else if queries > maxQueries {
			return nil, fmt.Errorf("it asks over %d questions", maxQueries)
		}
		var query abi.Query
		if err := decodeMessage(raw, &query); err != nil {
			return nil, fmt.Errorf("its query is not valid: %w", err)
		}
		go func() { replies <- o.answer(ctx, query) }()
		// Waiting as long as a new run would take wastes at most half the time.
		timer := time.NewTimer(max(patience, time.Since(started)))
		defer timer.Stop()
		select {
		case r := <-replies:
			return r.answer, r.err
		case <-timer.C:
		}
		return nil, interruption(func(context.Context) error {
			r := <-replies
			if r.err == nil {
				o.slow[string(object.Encode(query))] = r.answer
			}
			return r.err
		})
	})
	o.outcome.Fuel += output.Fuel
	o.outcome.Log = output.Log
	if err != nil {
		return abi.Result{}, err
	}
	return DecodeResult(output.Result)
}

// answer serves a query. An error ends the call; what the plugin may handle is in the answer.
func (o *observer) answer(ctx context.Context, query abi.Query) reply {
	if known, ok := o.slow[string(object.Encode(query))]; ok {
		return reply{answer: known}
	}
	answer, err := o.lookUp(ctx, query)
	if o.versions.excuse(query, err) {
		err = nil
	}
	if problem, ok := errors.AsType[*Problem](err); ok && problem.Reason != ReasonNotGranted && problem.Reason != ReasonPluginFailed {
		switch answer, err = (abi.Answer{}), nil; problem.Reason {
		case ReasonInvalid:
			answer.Invalid = problem.Message
		case ReasonDenied:
			answer.Denied = problem.Message
		default:
			answer.Error = problem.Message
			o.goBlind(problem)
		}
	}
	return reply{object.Encode(answer), err}
}

func (o *observer) lookUp(ctx context.Context, query abi.Query) (answer abi.Answer, err error) {
	switch {
	case query.Get != nil:
		ref, live, err := o.read(ctx, plugin.Read, *query.Get)
		_, ours := o.owner.MarkOn(live)
		return abi.Answer{Object: o.forGuest(live, ref.Target), Ours: ours}, err
	case query.Ready != nil:
		ref, live, err := o.read(ctx, plugin.Read, *query.Ready)
		return o.readiness(live, ref.Target), err
	case query.Check != nil:
		return o.check(ctx, *query.Check)
	case query.List != nil:
		ref, objects, err := o.list(ctx, *query.List)
		for _, live := range objects {
			answer.Objects = append(answer.Objects, o.forGuest(live, ref.Target))
		}
		return answer, err
	case query.Rank != nil:
		answer.Candidates, err = o.rank(ctx, *query.Rank)
		return answer, err
	case query.Merge != nil:
		if answer.Merged, err = o.Plugin.Schema.Merge(*query.Merge); err != nil {
			return answer, stalled(ReasonInvalid, "%v", err)
		}
		return answer, nil
	case query.Inventory:
		for _, entry := range o.record.Sorted() {
			answer.Inventory = append(answer.Inventory, entry.Ref)
		}
		return answer, nil
	}
	return answer, errors.New("its query is empty")
}

func (o *observer) readiness(live *object.Object, on abi.Target) abi.Answer {
	switch {
	case live == nil:
		return abi.Answer{Pending: "not found"}
	case live.Deleting():
		return abi.Answer{Pending: "being deleted"}
	}
	return abi.Answer{Object: o.forGuest(live, on), Unready: Unready(live)}
}

// check tells the plugin how one of its writes stands.
func (o *observer) check(ctx context.Context, wanted abi.Write) (abi.Answer, error) {
	w, err := o.decide(ctx, wanted)
	if err != nil {
		return abi.Answer{}, err
	}
	o.observed[w.key] = true
	switch {
	case w.problem != nil && (w.problem.Reason == ReasonUnreachable || w.problem.Reason == ReasonForbidden):
		return abi.Answer{}, w.problem
	case w.problem != nil:
		return abi.Answer{Pending: w.problem.Message, Blocked: true}, nil
	case w.needed && w.live == nil:
		return abi.Answer{Pending: "being created"}, nil
	case w.needed:
		return abi.Answer{Pending: "being updated"}, nil
	case !w.ours:
		if err := o.mayRead(ctx, w.Ref); err != nil {
			return abi.Answer{}, err
		}
	}
	return o.readiness(w.live, w.Ref.Target), nil
}

// rank asks tenon.schedule about each place, and remembers those that it approves.
func (o *observer) rank(ctx context.Context, rank abi.Rank) (candidates []abi.Candidate, err error) {
	add := func(place *object.Object, on abi.Target, isNew bool) {
		holders := len(inventory.Holders(place, abi.Holder{Prefix: rank.Prefix})) + len(inventory.Holders(place, abi.Holder{Prefix: rank.Prefix, Label: true}))
		if isNew {
			holders = 0
		}
		verdict := o.schedule(ctx, place, on, isNew, holders)
		candidates = append(candidates, abi.Candidate{Object: o.forGuest(place, on), New: isNew, Holders: holders, Score: verdict.Score, Denied: verdict.Deny})
	}
	begin := func(ref abi.Ref) error {
		if !o.places(ref) {
			return stalled(ReasonNotGranted, "plugin %q does not place on %s: add it to \"places\" in its manifest", o.Plugin.Name, ref.Kind)
		}
		return o.takeTurn()
	}
	if rank.Existing != nil {
		if err := begin(rank.Existing.Ref); err != nil {
			return nil, err
		}
		ref, objects, err := o.list(ctx, *rank.Existing)
		if err != nil {
			return nil, err
		}
		for _, live := range objects {
			add(live, ref.Target, false)
		}
	}
	if rank.New != nil {
		if err := begin(rank.New.Ref); err != nil {
			return nil, err
		}
		ref, err := o.admit(ctx, plugin.Write, rank.New.Ref, true)
		if err != nil && !absent(err) {
			return nil, err
		}
		desired, err := o.desired(ref, rank.New.Object)
		if err != nil {
			return nil, err
		}
		add(desired, ref.Target, true)
	}
	return candidates, nil
}

func (o *observer) schedule(ctx context.Context, place *object.Object, on abi.Target, isNew bool, holders int) policy.Verdict {
	verdict := o.judge.Schedule(ctx, policy.Schedule{Target: policyName(on), Candidate: forPolicy(place), New: isNew, Holders: holders})
	o.approved[inventory.KeyOf(place.Ref(on))] = o.judge.note("schedule", place.Ref(on), verdict) == "" && !isNew
	return verdict
}
