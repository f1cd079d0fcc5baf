package policy

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"
)

// DefaultGrace is how long a delete must still pass the policy that was in force before a change.
const DefaultGrace = 10 * time.Second

// former is a set that has been replaced. It is compiled again if a delete
// calls for that, since most never do and several may overlap.
type former struct {
	until time.Time
	// set is nil for whatever was in force before the host started.
	set func() (*Set, error)
}

// Doubting returns the set with reasons to hold every delete.
func (s *Set) Doubting(doubts []string) *Set {
	return &Set{compiled: s.compiled, doubts: doubts, former: s.former}
}

// After returns the set as the successor of another, which is nil for a host that starts.
func (s *Set) After(before *Set, now time.Time, grace time.Duration) *Set {
	next := &Set{compiled: s.compiled, doubts: s.doubts, former: []former{{until: now.Add(grace)}}}
	if before == nil {
		return next
	}
	files, doubts := before.files, before.doubts
	next.former[0].set = sync.OnceValues(func() (*Set, error) {
		set, err := Compile(files)
		if err != nil {
			return nil, err
		}
		return set.Doubting(doubts), nil
	})
	for _, earlier := range before.former {
		if now.Before(earlier.until) {
			next.former = append(next.former, earlier)
		}
	}
	return next
}

// Cleanup asks tenon.cleanup. What may be a gap in policy holds the delete too.
func (a *Asker) Cleanup(ctx context.Context, in Cleanup) Verdict {
	verdict := a.ask(ctx, "cleanup", input{"target": in.Target, "object": in.Object, "reason": in.Reason, "deleting": in.Deleting, "total": in.Total})
	if verdict.Hold = append(verdict.Hold, a.set.doubts...); len(verdict.Hold) == 0 && a.failure != "" {
		verdict.Hold = []string{"the plugin may have been misled, since " + a.failure}
	}
	for i, f := range a.set.former {
		if len(verdict.Hold)+len(verdict.Retain) == 0 && a.subject.Now.Before(f.until) {
			if why := a.formerObjection(ctx, i, in); why != "" {
				verdict.Hold, verdict.Until = []string{why + "; policy loosens only after --policy-grace"}, f.until
			}
		}
	}
	return verdict
}

func (a *Asker) formerObjection(ctx context.Context, i int, in Cleanup) string {
	switch f := a.set.former[i]; {
	case f.set == nil && in.WasHeld:
		return "it was held before the host started"
	case f.set == nil:
		return ""
	case a.denied:
		// A plugin lets go of what it is denied, and an exemption can be missing for a moment too.
		return "the plugin was denied something just after policy changed"
	case a.former[i] == nil:
		set, err := f.set()
		if err != nil {
			return err.Error()
		}
		a.former[i] = set.For(a.subject)
	}
	verdict := a.former[i].Cleanup(ctx, in)
	if objections := slices.Concat(verdict.Hold, verdict.Retain); len(objections) > 0 {
		return "the former policy says: " + strings.Join(objections, "; ")
	}
	return ""
}
