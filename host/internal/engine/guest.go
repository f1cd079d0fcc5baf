package engine

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/plugin"
	"github.com/tenon/tenon/host/internal/policy"
	"github.com/tenon/tenon/sdk/abi"
)

const (
	maxQueries    = 50_000
	maxConditions = 256
	maxDecoded    = 64 << 20
	maxStatus     = 3 << 20
	// patience is the least time that a guest is kept waiting for an answer.
	patience = 10 * time.Millisecond
)

var errSlowAnswer = errors.New("the answer is slow")

type reply struct {
	answer []byte
	err    error
}

// callGuest runs the plugin. A guest never waits long: it would keep its
// plugin's other parents waiting too. It is stopped, the answer is awaited
// outside, and it runs again, which a pure function allows.
func (p *Pass) callGuest(ctx context.Context, parent *object.Object) error {
	seed := sha256.Sum256([]byte(p.Plugin.Name + "/" + parent.UID))
	request := object.Encode(abi.Request{
		Finalize: parent.Deleting(), APIVersion: parent.APIVersion, Kind: parent.Kind, Parent: p.forGuest(parent, abi.Target{}),
		Config: p.Plugin.Config, Now: p.Now.UTC(), Seed: hex.EncodeToString(seed[:16]), AssumeReady: p.AssumeReady,
	})
	replies := make(chan reply, 1)
	for {
		var started time.Time
		queries := 0
		output, err := p.Plugin.Guest.Call(ctx, request, func(raw []byte) ([]byte, error) {
			if queries++; queries == 1 {
				started = time.Now()
			} else if queries > maxQueries {
				return nil, fmt.Errorf("it asks over %d questions", maxQueries)
			}
			var query abi.Query
			if err := decodeMessage(raw, &query); err != nil {
				return nil, fmt.Errorf("its query is not valid: %w", err)
			}
			go func() { replies <- p.answer(ctx, query) }()
			// Waiting as long as a new run would take wastes at most half the time.
			timer := time.NewTimer(max(patience, time.Since(started)))
			defer timer.Stop()
			select {
			case r := <-replies:
				return r.answer, r.err
			case <-timer.C:
				return nil, errSlowAnswer
			}
		})
		p.outcome.Fuel += output.Fuel
		p.outcome.Log = output.Log
		if errors.Is(err, errSlowAnswer) {
			slow := <-replies
			if err = slow.err; err == nil {
				p.slow[p.lastQuery] = slow.answer
				continue
			}
		}
		if busy, ok := errors.AsType[turnTaken](err); ok {
			if err = p.awaitTurn(ctx, busy); err == nil {
				continue
			}
		}
		if problem, ok := errors.AsType[*Problem](err); ok {
			return problem
		}
		if err == nil {
			p.result, err = DecodeResult(output.Result)
		}
		if err != nil {
			p.outcome.Trapped = true
			return stalled(ReasonPluginFailed, "plugin %q failed: %v", p.Plugin.Name, err)
		}
		p.ran = true
		p.runAt(p.result.RunAt)
		return nil
	}
}

// decodeMessage bounds what a guest's message becomes: "{}," makes a struct of
// hundreds of bytes. A short message cannot reach the bound, and is not counted.
func decodeMessage(raw []byte, into any) error {
	if len(raw) < maxDecoded>>8 {
		return json.Unmarshal(raw, into, json.RejectUnknownMembers(true))
	}
	var decoded uintptr
	tooLarge := fmt.Errorf("decoded, it is larger than the limit of %d MiB", maxDecoded>>20)
	count := json.UnmarshalFromFunc(func(_ *jsontext.Decoder, value any) error {
		if decoded += reflect.TypeOf(value).Elem().Size(); decoded > maxDecoded {
			return tooLarge
		}
		return errors.ErrUnsupported // decode it as usual
	})
	err := json.Unmarshal(raw, into, json.RejectUnknownMembers(true), json.WithUnmarshalers(count))
	if errors.Is(err, tooLarge) {
		return tooLarge
	}
	return err
}

// DecodeResult parses and checks what a guest returned.
func DecodeResult(raw []byte) (abi.Result, error) {
	var result abi.Result
	if err := decodeMessage(raw, &result); err != nil {
		return abi.Result{}, fmt.Errorf("its result is not valid: %w", err)
	}
	if len(result.Status) > maxStatus {
		return abi.Result{}, fmt.Errorf("its status is larger than the limit of %d MiB", maxStatus>>20)
	}
	if _, err := object.Map(result.Status); err != nil {
		return abi.Result{}, errors.New("its status is not an object")
	}
	named := len(result.Writes) + len(result.Keep) + len(result.Retain) + len(result.Delete) + len(result.Remove)
	switch {
	case !slices.Contains([]abi.Outcome{abi.Complete, abi.Waiting, abi.Failed, abi.Skipped}, result.Outcome):
		return abi.Result{}, fmt.Errorf("its result has the outcome %.40q", result.Outcome)
	case named > 2*inventory.MaxEntries:
		return abi.Result{}, fmt.Errorf("its result names %d objects; the limit is %d", named, 2*inventory.MaxEntries)
	case len(result.Conditions) > maxConditions:
		return abi.Result{}, fmt.Errorf("its result has %d conditions; the limit is %d", len(result.Conditions), maxConditions)
	}
	for i, c := range result.Conditions {
		if slices.ContainsFunc(result.Conditions[:i], func(earlier abi.Condition) bool { return earlier.Type == c.Type }) {
			return abi.Result{}, fmt.Errorf("its result has the condition %.80q twice", c.Type)
		}
		if c.Type == "" || !slices.Contains([]string{"True", "False", "Unknown"}, c.Status) {
			return abi.Result{}, fmt.Errorf("its condition %.80q has the status %.40q", c.Type, c.Status)
		}
	}
	return result, nil
}

// answer serves a query. An error ends the call; what the plugin may handle is in the answer.
func (p *Pass) answer(ctx context.Context, query abi.Query) reply {
	p.lastQuery = string(object.Encode(query))
	if known, ok := p.slow[p.lastQuery]; ok {
		return reply{answer: known}
	}
	answer, err := p.lookUp(ctx, query)
	if problem, ok := errors.AsType[*Problem](err); ok && problem.Reason != ReasonNotGranted && problem.Reason != ReasonPluginFailed {
		switch answer, err = (abi.Answer{}), nil; problem.Reason {
		case ReasonInvalid:
			answer.Invalid = problem.Message
		case ReasonDenied:
			answer.Denied = problem.Message
		default:
			answer.Error = problem.Message
			p.goBlind(problem)
		}
	}
	return reply{object.Encode(answer), err}
}

func (p *Pass) goBlind(problem *Problem) {
	if p.blind == nil {
		p.blind = problem
	}
}

func (p *Pass) lookUp(ctx context.Context, query abi.Query) (answer abi.Answer, err error) {
	switch {
	case query.Get != nil:
		ref, live, err := p.read(ctx, plugin.Read, *query.Get)
		_, ours := p.owner.MarkOn(live)
		return abi.Answer{Object: p.forGuest(live, ref.Target), Ours: ours}, err
	case query.Ready != nil:
		ref, live, err := p.read(ctx, plugin.Read, *query.Ready)
		return p.readiness(live, ref.Target), err
	case query.Check != nil:
		return p.check(ctx, *query.Check)
	case query.List != nil:
		ref, objects, err := p.list(ctx, *query.List)
		for _, live := range objects {
			answer.Objects = append(answer.Objects, p.forGuest(live, ref.Target))
		}
		return answer, err
	case query.Rank != nil:
		answer.Candidates, err = p.rank(ctx, *query.Rank)
		return answer, err
	case query.Merge != nil:
		if answer.Merged, err = p.Plugin.Schema.Merge(*query.Merge); err != nil {
			return answer, stalled(ReasonInvalid, "%v", err)
		}
		return answer, nil
	case query.Inventory:
		for _, entry := range p.record.Sorted() {
			answer.Inventory = append(answer.Inventory, entry.Ref)
		}
		return answer, nil
	}
	return answer, errors.New("its query is empty")
}

func (p *Pass) readiness(live *object.Object, on abi.Target) abi.Answer {
	switch {
	case live == nil:
		return abi.Answer{Pending: "not found"}
	case live.Deleting():
		return abi.Answer{Pending: "being deleted"}
	}
	return abi.Answer{Object: p.forGuest(live, on), Unready: Unready(live)}
}

// check tells the plugin how one of its writes stands.
func (p *Pass) check(ctx context.Context, wanted abi.Write) (abi.Answer, error) {
	w, err := p.decide(ctx, wanted)
	if err != nil {
		return abi.Answer{}, err
	}
	p.observed[w.key] = true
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
		if err := p.mayRead(ctx, w.Ref); err != nil {
			return abi.Answer{}, err
		}
	}
	return p.readiness(w.live, w.Ref.Target), nil
}

// rank asks tenon.schedule about each place, and remembers those that it approves.
func (p *Pass) rank(ctx context.Context, rank abi.Rank) (candidates []abi.Candidate, err error) {
	add := func(place *object.Object, on abi.Target, isNew bool) {
		holders := len(inventory.Holders(place, abi.Holder{Prefix: rank.Prefix})) + len(inventory.Holders(place, abi.Holder{Prefix: rank.Prefix, Label: true}))
		if isNew {
			holders = 0
		}
		verdict := p.schedule(ctx, place, on, isNew, holders)
		candidates = append(candidates, abi.Candidate{Object: p.forGuest(place, on), New: isNew, Holders: holders, Score: verdict.Score, Denied: verdict.Deny})
	}
	begin := func(ref abi.Ref) error {
		if !p.places(ref) {
			return stalled(ReasonNotGranted, "plugin %q does not place on %s: add it to \"places\" in its manifest", p.Plugin.Name, ref.Kind)
		}
		return p.takeTurn()
	}
	if rank.Existing != nil {
		if err := begin(rank.Existing.Ref); err != nil {
			return nil, err
		}
		ref, objects, err := p.list(ctx, *rank.Existing)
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
		ref, err := p.admit(ctx, plugin.Write, rank.New.Ref, true)
		if err != nil && !absent(err) {
			return nil, err
		}
		desired, err := p.desired(ref, rank.New.Object)
		if err != nil {
			return nil, err
		}
		add(desired, ref.Target, true)
	}
	return candidates, nil
}

func (p *Pass) schedule(ctx context.Context, place *object.Object, on abi.Target, isNew bool, holders int) policy.Verdict {
	verdict := p.asker.Schedule(ctx, policy.Schedule{Target: policyName(on), Candidate: forPolicy(place), New: isNew, Holders: holders})
	p.approved[inventory.KeyOf(place.Ref(on))] = p.judge("schedule", place.Ref(on), verdict) == "" && !isNew
	return verdict
}
