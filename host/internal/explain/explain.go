// Package explain tells how a parent stands, from what is stored in the cluster alone.
package explain

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/kcp-dev/logicalcluster/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/lookup"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

// Explanation is a parent's tree, and what blocks it.
type Explanation struct {
	*Node
	Blocker *Blocker `json:"blocker,omitempty"`
}

// Node is an object. One that is a parent has Plugins, and may have Objects.
type Node struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
	Target     string `json:"target"`
	Wave       int    `json:"wave"`
	State      State  `json:"state"`
	Message    string `json:"message,omitempty"`
	// Owner is whom the first object's mark names, if it has one.
	Owner    string   `json:"owner,omitempty"`
	Shared   bool     `json:"shared,omitempty"`
	Retained bool     `json:"retained,omitempty"`
	Plugins  []Plugin `json:"plugins,omitempty"`
	Objects  []*Node  `json:"objects,omitempty"`

	ref abi.Ref
	// problem is what a parent says of itself, or nil.
	problem *engine.Problem
}

// Plugin is one that reconciles a parent. Digest is that of the file that last wrote the inventory.
type Plugin struct {
	Name   string `json:"name"`
	Digest string `json:"digest,omitempty"`
}

// State is how an object stands.
type State string

// The states.
const (
	Ready    State = "Ready"
	NotReady State = "NotReady"
	Deleting State = "Deleting"
	Missing  State = "Missing"
	// Unmarked is an object on the inventory that does not have the parent's mark.
	Unmarked State = "Unmarked"
	// Stray is an object that has the parent's mark and is not on its inventory.
	Stray State = "Stray"
	// Unknown is an object that could not be read.
	Unknown State = "Unknown"
)

// Explain reads a parent's objects, and those of the parents among them. It draws the parent's strays after those.
func Explain(ctx context.Context, finder *lookup.Finder, parent lookup.Parent, strays []lookup.Stray) Explanation {
	w := walk{finder, map[string]bool{}, map[abi.Target]error{}}
	root := newNode(parent.Ref(), 0)
	root.Owner = inventory.OwnerName(parent.Object)
	w.fill(ctx, root, parent)
	if len(root.Plugins) == 0 && root.Owner == "" && root.problem == nil {
		root.State, root.problem = NotReady, &engine.Problem{Reason: reasonUnseen, Message: "no plugin has written to it"}
	}
	blocker := blockerOf(root)
	for _, stray := range strays {
		n := newNode(stray.Ref(), 0)
		mark, _ := stray.Owner.MarkOn(stray.Object)
		n.State, n.Shared, n.Retained, n.Message = Stray, mark.Shared, mark.Retain, "not on the inventory, so nothing deletes it"
		root.Objects = append(root.Objects, n)
	}
	return Explanation{root, blocker}
}

type walk struct {
	*lookup.Finder
	// expanded holds UIDs, so that a parent which is shared, or in a cycle, is drawn once.
	expanded map[string]bool
	// silent spares each further object on a target the same wait.
	silent map[abi.Target]error
}

func newNode(ref abi.Ref, wave int) *Node {
	return &Node{APIVersion: ref.APIVersion, Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name, Target: ref.Target.String(), Wave: wave, ref: ref}
}

func (w walk) fill(ctx context.Context, n *Node, p lookup.Parent) {
	records := p.Records()
	for _, record := range records {
		n.Plugins = append(n.Plugins, Plugin{record.Plugin, record.Revision})
	}
	for _, m := range p.ManagedFields {
		// A parent that has nothing to tear down has only a status.
		if name, ok := strings.CutPrefix(m.Name, object.ManagerPrefix); ok && m.Subresource == "status" && p.Annotations[inventory.Prefix+name] == "" {
			n.Plugins = append(n.Plugins, Plugin{Name: name})
		}
	}
	if len(n.Plugins) > 0 || engine.Paused(p.Object) {
		n.problem = problemOf(p.Object, records)
	} else {
		n.Message = engine.Unready(p.Object)
	}
	n.problem = cmp.Or(n.problem, vanished(p.Object))
	switch n.State = Ready; {
	case p.Deleting():
		if n.State, n.Message = Deleting, ""; len(p.Finalizers) > 0 {
			n.Message = "waits for its finalizers " + strings.Join(p.Finalizers, ", ")
		}
	case n.problem != nil:
		n.State, n.Message = NotReady, n.problem.Reason
	case n.Message != "":
		n.State = NotReady
	}
	if w.expanded[p.UID] {
		return
	}
	w.expanded[p.UID] = true
	for _, record := range records {
		for _, entry := range record.Sorted() {
			if inventory.KeyOf(p.Locate(entry)) != inventory.KeyOf(p.Ref()) {
				n.Objects = append(n.Objects, w.child(ctx, p, record.Plugin, entry))
			}
		}
	}
}

func (w walk) child(ctx context.Context, p lookup.Parent, plugin string, entry inventory.Entry) *Node {
	n := newNode(p.Locate(entry), entry.Wave)
	var live *object.Object
	err := w.silent[n.ref.Target]
	if err == nil {
		live, err = w.Child(ctx, p, entry)
	}
	switch mark, ours := markOn(live, plugin, p); {
	case err != nil:
		if n.State, n.Message = Unknown, err.Error(); !errors.As(err, new(*apierrors.StatusError)) {
			w.silent[n.ref.Target] = err
		}
	case live == nil:
		n.State = Missing
	case !ours:
		n.State, n.Message = Unmarked, "it belongs to "+cmp.Or(inventory.OwnerName(live), "no parent")
	default:
		n.Shared, n.Retained = mark.Shared, mark.Retain || entry.Retain
		w.fill(ctx, n, lookup.Parent{Home: n.ref.Target, Object: live})
	}
	return n
}

// markOn returns a plugin's mark for the parent. One behind an APIExport may be
// reached by its workspace's path, while its marks name the logical cluster.
func markOn(live *object.Object, plugin string, p lookup.Parent) (inventory.Mark, bool) {
	mark, ours := inventory.OwnerOf(plugin, p.Ref()).MarkOn(live)
	if cluster := p.Annotations[logicalcluster.AnnotationKey]; !ours && cluster != "" && p.Home.Path != "" {
		p.Home.Path = cluster
		return inventory.OwnerOf(plugin, p.Ref()).MarkOn(live)
	}
	return mark, ours
}
