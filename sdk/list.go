package sdk

import (
	"fmt"

	"github.com/tenon/tenon/sdk/abi"
)

// Selector is a Kubernetes LabelSelector. The empty one matches everything.
type Selector = abi.Selector

// Vacancy passes objects with fewer than Limit finalizers that start with Prefix.
type Vacancy = abi.Vacancy

// Filter narrows a list. The host applies it, so the plugin decodes, and runs
// again for, only the objects that pass every part that is set.
type Filter struct {
	Target Target
	// Namespace is empty for all of them.
	Namespace string
	// Labels is a selector in kubectl's syntax.
	Labels    string
	Selectors []Selector
	// Fields maps a dotted path to the value that it has or, for a list, holds.
	Fields    map[string]string
	UIDs      []string
	Finalizer string
	Vacancy   Vacancy
}

func (k Kind[T]) list(f Filter) *abi.List {
	return &abi.List{
		Ref:    k.Named(f.Namespace, "").On(f.Target).Ref,
		Labels: f.Labels, Selectors: f.Selectors, Fields: f.Fields, UIDs: f.UIDs, Finalizer: f.Finalizer, Vacancy: f.Vacancy,
	}
}

// List reads the objects that pass the filter, sorted by namespace and name. A
// kind that does not exist has none. The read is recorded.
func (k Kind[T]) List(c *Context, filter Filter) ([]*T, error) {
	answer, err := c.query(abi.Query{List: k.list(filter)})
	if err != nil {
		return nil, err
	}
	objects := make([]*T, len(answer.Objects))
	for i, raw := range answer.Objects {
		if objects[i], err = decode[T](raw); err != nil {
			return nil, fmt.Errorf("decode a %s: %w", k.Kind, err)
		}
	}
	return objects, nil
}

// Candidate is a place for the parent, with the verdict of tenon.schedule.
type Candidate[T any] struct {
	Object  *T
	Holders int
	Score   float64
	// Denied holds policy's objections. The host refuses a claim on such a place.
	Denied []string
}

// Candidates waits for this pass's turn to place, then lists the objects that
// pass the filter and asks policy about each. Holders start with prefix.
func (k Kind[T]) Candidates(c *Context, prefix string, filter Filter) ([]Candidate[T], error) {
	return rank[T](c, &abi.Rank{Prefix: prefix, Existing: k.list(filter)})
}

// Propose waits for this pass's turn to place, then asks policy about an
// object that the plugin would create and hold.
func (r Ref[T]) Propose(c *Context, fields T) (Candidate[T], error) {
	candidates, err := rank[T](c, &abi.Rank{New: r.write(c, fields, nil)})
	if err != nil {
		return Candidate[T]{}, err
	}
	return candidates[0], nil
}

func rank[T any](c *Context, query *abi.Rank) ([]Candidate[T], error) {
	answer, err := c.query(abi.Query{Rank: query})
	if err != nil {
		return nil, err
	}
	candidates := make([]Candidate[T], len(answer.Candidates))
	for i, candidate := range answer.Candidates {
		object, err := decode[T](candidate.Object)
		if err != nil {
			return nil, fmt.Errorf("decode a candidate: %w", err)
		}
		candidates[i] = Candidate[T]{object, candidate.Holders, candidate.Score, candidate.Denied}
	}
	return candidates, nil
}
