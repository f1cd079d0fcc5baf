package render

import (
	"bytes"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/memory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

var (
	uidPattern   = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	tokenPattern = regexp.MustCompile(`unsigned\.[\w-]+\.`)
)

// describe tells what happened: the writes, the parents that are not at rest, and the objects that changed.
func (c *caseRun) describe(report *Report) ([]byte, error) {
	var text bytes.Buffer
	var order []inventory.Key
	overall := map[inventory.Key]memory.Change{}
	for _, change := range report.Changes {
		c.nameUID(change.After)
		ref := change.Ref
		switch {
		case change.After == nil && change.Verb != "delete":
			fmt.Fprintf(&text, "gone %s\n", ref)
		case !reflect.DeepEqual(Legible(ref.Target, change.Before), Legible(ref.Target, change.After)),
			change.After.IsSecret() && !reflect.DeepEqual(change.Before.Data(), change.After.Data()): // a renewed token
			fmt.Fprintf(&text, "%s %s\n", change.Verb, ref)
		}
		key := inventory.Key{Group: ref.Group(), Name: ref.String()}
		if first, seen := overall[key]; !seen {
			order = append(order, key)
		} else if change.Before != nil {
			change.Before = first.Before
		}
		overall[key] = change
	}
	for _, parent := range report.Parents {
		for _, event := range parent.Events {
			fmt.Fprintf(&text, "event: %s: %s: %s\n", parent.Ref, event.Reason, event.Message)
		}
		if parent.Problem != nil {
			fmt.Fprintln(&text, parent)
		}
		if !parent.RunAt.IsZero() {
			fmt.Fprintf(&text, "runs again: %s: at %s\n", parent.Ref, parent.RunAt.UTC().Format(time.RFC3339))
		}
	}
	if text.Len() == 0 {
		text.WriteString("no writes\n")
	}

	for _, key := range order {
		change := overall[key]
		before, after := Legible(change.Ref.Target, change.Before), Legible(change.Ref.Target, change.After)
		if after == nil || reflect.DeepEqual(before, after) {
			continue
		}
		if before == nil {
			fmt.Fprintf(&text, "--- # new %s\n", change.Ref)
		} else {
			fmt.Fprintf(&text, "--- # changes to %s\n", change.Ref)
			after = difference(before, after)
		}
		if err := WriteYAML(&text, []map[string]any{after}); err != nil {
			return nil, err
		}
	}
	return uidPattern.ReplaceAllFunc(text.Bytes(), func(uid []byte) []byte {
		if name, ok := c.uids[string(uid)]; ok {
			return []byte(name)
		}
		return uid
	}), nil
}

func (c *caseRun) nameUID(o *object.Object) {
	if o != nil && !bytes.Contains(c.given, []byte(o.UID)) {
		c.uids[o.UID] = fmt.Sprintf("<uid of %s>", o.Name)
	}
}

// Legible is an object without bookkeeping, and with a Secret's text as text.
// The caller sees to it that no real value is among that.
func Legible(on abi.Target, live *object.Object) map[string]any {
	if live == nil {
		return nil
	}
	o := annotated(memory.Located{Target: on, Object: live}, inventory.IsRecord)
	o.UID, o.Generation, o.CreationTimestamp = "", 0, ""
	if o.IsSecret() {
		binary, plain := o.Data(), map[string]string{}
		for key, value := range binary {
			if utf8.Valid(value) {
				plain[key] = tokenPattern.ReplaceAllString(string(value), "<token>")
				delete(binary, key)
			}
		}
		o = o.With("data", nil).With("stringData", object.Encode(plain))
		if len(binary) > 0 {
			o = o.With("data", object.Encode(binary))
		}
	}
	fields := o.Map()
	status, _ := fields["status"].(map[string]any)
	delete(status, "observedGeneration")
	conditions, _ := status["conditions"].([]any)
	for i, item := range conditions {
		// A line for each keeps a case short.
		condition, _ := item.(map[string]any)
		words := []string{fmt.Sprintf("%v=%v", condition["type"], condition["status"])}
		if reason, _ := condition["reason"].(string); reason != "" {
			words = append(words, reason)
		}
		if message, _ := condition["message"].(string); message != "" {
			words = append(words, "("+message+")")
		}
		conditions[i] = strings.Join(words, " ")
	}
	return fields
}

// difference is the merge patch from before to after.
func difference(before, after map[string]any) map[string]any {
	patch := map[string]any{}
	for key := range before {
		if _, kept := after[key]; !kept {
			patch[key] = nil
		}
	}
	for key, value := range after {
		old, had := before[key]
		oldFields, wasMap := old.(map[string]any)
		switch fields, isMap := value.(map[string]any); {
		case had && reflect.DeepEqual(old, value):
		case wasMap && isMap:
			patch[key] = difference(oldFields, fields)
		default:
			patch[key] = value
		}
	}
	return patch
}
