package engine

import (
	"slices"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
)

// Memory is what a host knows of a parent from its own passes. "kubectl replace"
// wipes an inventory or a mark and leaves the UID, and this is proof that no edit can forge.
type Memory struct {
	parent string
	// record is the inventory's annotation, and objects are the sorted UIDs of those that had the parent's mark.
	record  string
	objects []string
}

func (s *scope) remembered() Memory {
	if s.Memory.parent != s.Parent.UID {
		return Memory{}
	}
	return s.Memory
}

// recall puts back on a record what has dropped off it since the last pass, and reports whether there was any.
func (s *scope) recall(record inventory.Inventory) (_ inventory.Inventory, lost bool) {
	stored, last := s.Parent.Annotations[s.recordKey()], s.remembered().record
	if last == "" || last == stored {
		return record, false
	}
	earlier, _ := inventory.Decode(last) // the last pass did
	if stored == "" {
		return earlier, true
	}
	record.UID = earlier.UID
	for key, entry := range earlier.Entries {
		if _, kept := record.Entries[key]; !kept {
			record.Entries[key], lost = entry, true
		}
	}
	return record, lost
}

// remembers reports whether this very object has had the parent's mark.
func (s *scope) remembers(live *object.Object) bool {
	_, found := slices.BinarySearch(s.remembered().objects, live.UID)
	return found
}

// memory is what the pass leaves to the next. A parent that is paused may be released, and is forgotten.
func (e *execution) memory() Memory {
	if e.parent == nil || Paused(e.parent) {
		return Memory{}
	}
	next := e.remembered()
	next.parent = e.parent.UID
	if e.recordIsWhole || e.stored {
		next.record = e.parent.Annotations[e.recordKey()]
	}
	// Only a pass that prunes has seen all of the parent's objects.
	if next.objects = slices.Clone(next.objects); e.mode == pruning && len(e.result.Keep) == 0 || len(next.objects) > 2*inventory.MaxEntries {
		next.objects = nil
	}
	for _, w := range e.writes {
		if written := e.latest[w.key]; written != nil && !w.unrecorded() {
			next.objects = append(next.objects, written.UID)
		} else if w.ours || w.live != nil && e.remembers(w.live) {
			next.objects = append(next.objects, w.live.UID)
		}
	}
	slices.Sort(next.objects)
	next.objects = slices.Compact(next.objects)
	return next
}
