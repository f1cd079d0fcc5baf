// Package policy compiles Rego and asks it for Tenon's four decisions.
package policy

import (
	"context"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
)

// Reader reads the hosting cluster for tenon.get and tenon.list. Its owner
// records the reads and removes Secret values.
type Reader interface {
	// Get returns nil if the object is absent.
	Get(ctx context.Context, apiVersion, kind, namespace, name string) ([]byte, error)
	List(ctx context.Context, apiVersion, kind, namespace string) ([][]byte, error)
}

// Subject is what all the questions of one pass share. Objects are JSON.
type Subject struct {
	Plugin string
	// Home is the target that holds the parent: "host" for the hosting cluster.
	Home           string
	Config, Parent []byte
	// Namespace returns the parent's Namespace, or nil if there is none. It is
	// called only if a rule may use it.
	Namespace func() ([]byte, error)
	Now       time.Time
	Reader    Reader
}

// Verdict is the answer to a question. Messages are sorted, and each ends in
// " (policy FILE:LINE)" unless no one rule is its cause.
type Verdict struct {
	Deny, Hold, Retain []string
	Score              float64
	// Timed says that asking later may give another answer: the rules depend
	// on the time, or their evaluation failed.
	Timed bool
	// Until, if set, is when a hold ends by itself.
	Until time.Time
}

// Schedule asks whether the parent may be placed on a candidate.
type Schedule struct {
	Target    string
	Candidate []byte
	New       bool
	Holders   int
}

// Cleanup asks whether an object may be deleted.
type Cleanup struct {
	Target          string
	Object          []byte
	Reason          string
	Deleting, Total int
	// WasHeld says that the parent's status tells of a hold. Rules do not see it.
	WasHeld bool
}

// Apply asks whether an object may be created or changed.
type Apply struct {
	Target           string
	Object, Existing []byte
	Sources          []Source
	Adopting         bool
}

// Source is a Secret, or a ServiceAccount's token, that a Secret draws on.
type Source struct{ Kind, Target, Namespace, Name, Key, Path string }

// Access asks whether something may be read (Use is "read") or a target be
// used (Use is "target").
type Access struct{ Target, Use, Group, Kind, Name, From, Server string }

// Asker asks the questions of one pass. It is not safe for concurrent use.
type Asker struct {
	set     *Set
	subject Subject
	needs   *pluginNeeds
	shared  map[string]*ast.Term // converted inputs; nil for an absent one
	reads   map[read]*ast.Term
	former  []*Asker
	// denied says that a read or a write was denied. failure is that of a rule whose answer the plugin may have got.
	denied  bool
	failure string
}

// For returns the Asker for one pass.
func (s *Set) For(subject Subject) *Asker {
	return &Asker{set: s, subject: subject, needs: s.needsOf(subject.Plugin), former: make([]*Asker, len(s.former))}
}

// Schedule asks tenon.schedule.
func (a *Asker) Schedule(ctx context.Context, in Schedule) Verdict {
	return a.ask(ctx, "schedule", input{"target": in.Target, "candidate": in.Candidate, "new": in.New, "holders": in.Holders})
}

// Apply asks tenon.apply.
func (a *Asker) Apply(ctx context.Context, in Apply) Verdict {
	sources := make([]any, len(in.Sources))
	for i, s := range in.Sources {
		sources[i] = map[string]string{"kind": s.Kind, "target": s.Target, "namespace": s.Namespace, "name": s.Name, "key": s.Key, "path": s.Path}
	}
	return a.ask(ctx, "apply", input{"target": in.Target, "object": in.Object, "existing": in.Existing, "sources": sources, "adopting": in.Adopting})
}

// Access asks tenon.access.
func (a *Asker) Access(ctx context.Context, in Access) Verdict {
	return a.ask(ctx, "access", input{"target": in.Target, "use": in.Use, "group": in.Group, "kind": in.Kind, "name": in.Name, "from": in.From, "server": in.Server})
}
