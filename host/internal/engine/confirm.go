package engine

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

// reading is one answer of the cache that a plan rests on: an object, or a list of them.
type reading struct {
	// Ref is spelled as a Reader takes it, and has no name for a list.
	abi.Ref
	filter  *object.Filter
	objects []*object.Object
}

type question struct {
	ref    abi.Ref
	filter string
}

func (r reading) question() question { return question{r.Ref, r.filter.String()} }

// answers are the server's own.
type answers map[question][]*object.Object

// ask puts a reading's question to the cache or, with live, to the server.
func (r reading) ask(ctx context.Context, reader Reader, live bool) ([]*object.Object, error) {
	get, list := reader.Get, reader.List
	if live {
		get, list = reader.Confirm, reader.ConfirmList
	}
	if r.Name == "" {
		return list(ctx, r.Ref, r.filter)
	}
	found, err := get(ctx, r.Ref)
	return listOf(found), err
}

func listOf(found *object.Object) []*object.Object {
	if found == nil {
		return nil
	}
	return []*object.Object{found}
}

// confirm puts to the server each question that a plan rests on, if the plan
// does anything irreversible. It returns the plan that may be executed or, if
// an answer differs, nil and the answers to plan again with.
func confirm(ctx context.Context, reader Reader, p *Plan) (*Plan, answers) {
	if !p.irreversible() {
		return p, nil
	}
	doubt := func(what any, err error) *Problem {
		return waiting(ReasonUnconfirmed, "nothing is deleted until the server has confirmed %s: %v", what, err)
	}
	if p.ConfirmPolicies != nil {
		if err := p.ConfirmPolicies(ctx); errors.Is(err, ErrOutdated) {
			return p.outdated(), nil
		} else if err != nil {
			return new(p.withheld(doubt("the policies", err))), nil
		}
	}
	known := answers{}
	maps.Copy(known, p.known.confirmed)
	var open []reading
	for _, r := range p.evidence {
		if _, asked := known[r.question()]; !asked {
			known[r.question()], open = nil, append(open, r)
		}
	}
	// Lists take longest, so they go first.
	parent := reading{Ref: p.world(p.self)}
	lists := slices.DeleteFunc(slices.Clone(open), func(r reading) bool { return r.Name != "" })
	for _, batch := range [][]reading{lists, append(slices.DeleteFunc(open, func(r reading) bool { return r.Name == "" }), parent)} {
		errs := make([]error, len(batch))
		p.inParallel(len(batch), func(i int) { batch[i].objects, errs[i] = batch[i].ask(ctx, reader, true) })
		for i, r := range batch {
			if known[r.question()] = r.objects; errs[i] != nil && !absent(errs[i]) {
				return new(p.withheld(doubt(r.Ref, errs[i]))), nil
			}
		}
	}
	differs := func(r reading) bool { return !slices.EqualFunc(r.objects, known[r.question()], object.Same) }
	switch parent.objects = listOf(p.Parent); {
	case differs(parent):
		return p.outdated(), nil
	case slices.ContainsFunc(p.evidence, differs):
		return nil, known
	}
	return p, nil
}

// irreversible reports whether executing the plan could delete an object, take
// off a claim or a finalizer, or let go of something for good.
func (p *Plan) irreversible() bool {
	// The note that starts the wait for a claim is what frees that later.
	if p.annotations[inventory.VanishedPrefix+p.Plugin.Name] != "" || p.mode == tearingDown && p.result != nil || slices.ContainsFunc(p.writes, write.irreversible) {
		return true
	}
	if !p.independent() && slices.ContainsFunc(p.writes, func(w write) bool { return w.problem != nil }) {
		return false
	}
	if slices.ContainsFunc(p.requests, request.irreversible) {
		return true
	}
	for wave := range p.wavesDown() {
		if slices.ContainsFunc(wave, removal.irreversible) {
			return true
		}
		if !p.passesBlockedWaves() && slices.ContainsFunc(wave, func(r removal) bool { return r.problem != nil || !r.done && r.awaits(r.live) }) {
			break
		}
	}
	return false
}
