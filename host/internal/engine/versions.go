package engine

import (
	"cmp"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/sdk/abi"
)

// versions lets a plugin try a kind's versions in turn, as one that supports
// several must. A read in a version that is not served first finds nothing. If
// the call never reads the same in a version that is, it is made again, and the read fails.
type versions struct {
	// served says of each object or list that was asked for whether any version gave an answer.
	served map[inventory.Key]bool
	strict bool
}

// excuse notes how a query went, and reports whether its failure is to count as finding nothing.
func (v *versions) excuse(query abi.Query, err error) bool {
	ref := cmp.Or(query.Get, query.Ready)
	if query.List != nil {
		ref = &query.List.Ref
	}
	if ref == nil || err != nil && !unserved(err) {
		return false
	}
	if v.served == nil {
		v.served = map[inventory.Key]bool{}
	}
	key := inventory.KeyOf(*ref)
	v.served[key] = v.served[key] || err == nil
	return v.served[key] || !v.strict
}

// misled reports, once, that the plugin has taken a failed read for an absence.
func (v *versions) misled() bool {
	if v.strict {
		return false
	}
	for _, served := range v.served {
		v.strict = v.strict || !served
	}
	return v.strict
}
