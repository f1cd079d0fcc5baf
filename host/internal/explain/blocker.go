package explain

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/lookup"
	"github.com/tenon/tenon/host/internal/object"
)

// Blocker is the one thing to put right first.
type Blocker struct {
	// Parent is the one that reports it, which may be further down the tree.
	Parent  string `json:"parent"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
	Object  string `json:"object,omitempty"`
	// Rule is FILE:LINE.
	Rule       string `json:"rule,omitempty"`
	Permission string `json:"permission,omitempty"`
	Remedy     string `json:"remedy"`

	node *Node
}

// Reasons for which no host has a condition.
const (
	reasonPaused = "Paused"
	reasonUnseen = "NotObserved"
	reasonError  = "Error"
)

var remedies = map[string]string{
	engine.ReasonInvalid:        "Correct the field that the message names.",
	engine.ReasonConfiguration:  "Correct the plugin's key in the host's configuration, or spec.config of its Plugin.",
	engine.ReasonPluginFailed:   `Go back to the last good revision. "tenon plan KIND/NAME --record FILE" saves a case for the plugin's author.`,
	engine.ReasonPluginUnloaded: `Load the plugin again, or keep the objects with "tenon release".`,
	engine.ReasonNotGranted:     "Add the grant to the plugin's manifest, and build it again.",
	engine.ReasonDenied:         `Change the parent so that the rule passes, or change the rule. "tenon plan" previews both.`,
	engine.ReasonHeld:           `Do what the rule asks, or change it. To keep the objects, use "tenon release".`,
	engine.ReasonConflict:       `Use another name, or delete the object. If it has no other parent, the annotation tenon.dev/adopt=true takes it over.`,
	engine.ReasonContested:      "Stop the other writer, or leave the field out of the plugin.",
	engine.ReasonImmutable:      "Undo the edit, or delete the object so that it is made again.",
	engine.ReasonForbidden:      `Grant the permission. "tenon plugin rbac FILE" prints all that a plugin needs.`,
	engine.ReasonUnreachable:    "Repair the target or its kubeconfig. If it is gone for good, set the annotation tenon.dev/abandon to its name.",
	engine.ReasonNotServed:      "Serve that version of the kind again, or load a revision of the plugin that uses another.",
	engine.ReasonUnconfirmed:    "Look at why the server refuses the host's reads. The host tries again by itself.",
	engine.ReasonRestoring:      "Finish the restore. If it is complete, set the annotation that the message gives.",
	engine.ReasonVanished:       "Restore the parent that made the claim, or wait. To keep the object for good, take that finalizer off.",
	engine.ReasonWriteFailed:    "Correct what the server refuses. The host tries again by itself.",
	engine.ReasonWaiting:        "Look at what it waits for, and at the controller of that. The host goes on by itself.",
	engine.ReasonDeleting:       "Look at the controllers that the finalizers belong to. The host goes on by itself.",
	engine.ReasonInventory:      "Restore the annotation, or remove it to start a new record.",
	reasonPaused:                "Remove the annotation tenon.dev/paused. After a release, set tenon.dev/adopt=true first.",
	reasonUnseen:                "Check that a host is running, has a plugin for this kind, and serves the parent's shard.",
}

const pluginsRemedy = "The reason is the plugin's own: see the message, and the plugin's manual."

// problemOf reads why a parent is not ready off its conditions.
func problemOf(parent *object.Object, records []lookup.Record) *engine.Problem {
	if engine.Paused(parent) {
		return &engine.Problem{Reason: reasonPaused, Message: fmt.Sprintf("the annotation %s is %q", engine.PausedKey, parent.Annotations[engine.PausedKey])}
	}
	for _, record := range records {
		if record.Err != nil {
			return &engine.Problem{Reason: engine.ReasonInventory, Message: record.Err.Error()}
		}
	}
	ready := parent.Get(`status.conditions.#(type=="Ready")`)
	if seen := ready.Get("observedGeneration"); seen.Exists() && seen.Int() < parent.Generation {
		return &engine.Problem{Reason: reasonUnseen, Message: fmt.Sprintf("its status is of generation %d, and it is at %d", seen.Int(), parent.Generation)}
	}
	queries := []string{`#(type=="Stalled")#|#(status=="True")`, `#(type=="Ready")#|#(status!="True")`}
	if !ready.Exists() { // a plugin that shares the status has a condition of its own
		queries = append(queries, `#(status=="False")`)
	}
	for _, query := range queries {
		if c := parent.Get("status.conditions." + query); c.Exists() {
			return &engine.Problem{Reason: c.Get("reason").Str, Message: c.Get("message").Str}
		}
	}
	// Some APIs have this in place of conditions.
	if failure := parent.Get("status.error").Str; failure != "" && !ready.Exists() {
		return &engine.Problem{Reason: reasonError, Message: failure}
	}
	if parent.Deleting() {
		return &engine.Problem{Reason: engine.ReasonDeleting, Message: "it waits for its finalizers " + strings.Join(parent.Finalizers, ", ")}
	}
	return nil
}

// vanished reads the host's note, since a place that sweeps itself has no condition to say this in.
func vanished(o *object.Object) *engine.Problem {
	for key, note := range o.Annotations {
		if since, _, _ := strings.Cut(note, " "); strings.HasPrefix(key, inventory.VanishedPrefix) {
			return &engine.Problem{Reason: engine.ReasonVanished, Message: "since " + since + " it has claims whose parents are gone; " +
				"they are freed after the host's --restore-wait, and it may be deleted with the last"}
		}
	}
	return nil
}

var (
	rulePattern       = regexp.MustCompile(`\(policy ([^()]+:\d+)\)`)
	permissionPattern = regexp.MustCompile(`User "([^"]*)" cannot (\w+) resource "([^"]*)" in API group "([^"]*)"( in the namespace "[^"]*"| at the cluster scope)?`)
)

// blockerOf follows a wait down the tree, to the parent that has a reason of its own.
func blockerOf(n *Node) *Blocker {
	if n.problem == nil {
		return nil
	}
	b := &Blocker{Parent: n.ref.String(), Reason: n.problem.Reason, Message: n.problem.Message, Remedy: cmp.Or(remedies[n.problem.Reason], pluginsRemedy)}
	waits := b.Reason == engine.ReasonWaiting || b.Reason == engine.ReasonDeleting || remedies[b.Reason] == ""
	if b.node = n.blamed(waits); b.node != nil {
		if deeper := blockerOf(b.node); deeper != nil && waits {
			return deeper
		}
		b.Object = b.node.ref.String()
	}
	if rule := rulePattern.FindStringSubmatch(b.Message); rule != nil {
		b.Rule = rule[1]
	}
	if p := permissionPattern.FindStringSubmatch(b.Message); p != nil {
		b.Permission = fmt.Sprintf("%s %s%s, for %s", p[2], strings.TrimSuffix(p[3]+"."+p[4], "."), p[5], p[1])
	}
	return b
}

// blamed returns the object that the parent's message names first or, for a wait, the first that is not ready.
func (n *Node) blamed(waits bool) (blamed *Node) {
	message := n.problem.Message + " "
	earliest := len(message)
	for _, child := range n.Objects {
		if waits && child.State == Ready {
			continue
		}
		// A plugin may leave out the parent's namespace.
		for _, name := range []string{child.Namespace + "/" + child.Name, child.Name} {
			for _, end := range " :,;" {
				if at := strings.Index(message, child.Kind+" "+name+string(end)); at >= 0 && at < earliest {
					blamed, earliest = child, at
				}
			}
		}
	}
	if i := slices.IndexFunc(n.Objects, func(child *Node) bool { return child.State == NotReady || child.State == Deleting }); blamed == nil && waits && i >= 0 {
		return n.Objects[i]
	}
	return blamed
}
