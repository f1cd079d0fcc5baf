package sdk

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tenon/tenon/sdk/abi"
)

// Context is one call of the plugin.
type Context struct {
	// Now is the time of this pass. time.Now is not.
	Now time.Time
	// Seed is 32 hex digits derived from the parent's UID, for stable names.
	// It is no secret: for passwords use [Random].
	Seed string
	// Preview is set by "tenon render --assume-ready". Every Await passes, so
	// a status that the plugin awaited may be missing.
	Preview bool

	config json.RawMessage
	ask    func([]byte) []byte
	wave   int
	result abi.Result
	// fault is an encoding error from a method that returns none.
	fault error
}

// Config decodes the plugin's configuration, which its CUE has validated and defaulted.
func (c *Context) Config(into any) error {
	if len(c.config) == 0 {
		return nil
	}
	return unmarshal(c.config, into)
}

// Awaitable is a [Ref] of any type.
type Awaitable interface {
	// Ready returns nil when the object is ready, a waiting error when it is
	// not, and any other error when that cannot be told.
	Ready(c *Context) error
}

// Await ends a wave: what is declared after it is written after, and deleted
// before, what came earlier. It returns a waiting error unless every object is
// ready. An object whose desired state changed in this pass is not.
func (c *Context) Await(objects ...Awaitable) error {
	c.NextWave()
	const named = 3
	var unready []string
	for _, object := range objects {
		if err := object.Ready(c); err != nil {
			unready = append(unready, err.Error())
		}
	}
	if more := len(unready) - named; more > 0 {
		unready = append(unready[:named], fmt.Sprintf("and %d more", more))
	}
	if len(unready) > 0 {
		return Wait("%s", strings.Join(unready, "; "))
	}
	return nil
}

// NextWave ends a wave, and waits for nothing.
func (c *Context) NextWave() { c.wave++ }

// Condition sets a condition of the parent. One that a call does not set is
// removed. One named Ready, Reconciling or Stalled replaces the host's.
func (c *Context) Condition(conditionType string, status ConditionStatus, reason, message string) {
	condition := abi.Condition{Type: conditionType, Status: string(status), Reason: reason, Message: message}
	for i, existing := range c.result.Conditions {
		if existing.Type == conditionType {
			c.result.Conditions[i] = condition
			return
		}
	}
	c.result.Conditions = append(c.result.Conditions, condition)
}

// Report makes the parent not ready, for that reason, though the result is
// complete and prunes. Unless err is a waiting error, the parent is stalled.
func (c *Context) Report(err error) {
	if c.result.Message != "" {
		c.result.Message += "; " + err.Error()
	} else {
		c.result.Reason, c.result.Message = ReasonOf(err), err.Error()
	}
	c.result.Errored = c.result.Errored || !IsWaiting(err)
}

// Independent says that this call's objects do not depend on one another: one
// that is denied, in conflict or fails stops neither the rest nor pruning.
func (c *Context) Independent() { c.result.Independent = true }

// RunAt asks for another call at that time. The earliest request wins.
func (c *Context) RunAt(t time.Time) {
	if c.result.RunAt.IsZero() || t.Before(c.result.RunAt) {
		c.result.RunAt = t
	}
}

// Inventory lists what earlier passes wrote for this parent and have not let go of.
func (c *Context) Inventory() ([]Ref[Object], error) {
	answer, err := c.query(abi.Query{Inventory: true})
	refs := make([]Ref[Object], len(answer.Inventory))
	for i, ref := range answer.Inventory {
		refs[i].Ref = ref
	}
	return refs, err
}

// Layer is one YAML or JSON document for [Context.Merge].
type Layer = abi.Layer

// Merge lays documents over one another, checks the result against a
// definition in the plugin's CUE, such as "#Values", and decodes it with that
// definition's defaults.
func (c *Context) Merge(into any, definition string, layers ...Layer) error {
	answer, err := c.query(abi.Query{Merge: &abi.Merge{Definition: definition, Layers: layers}})
	if err != nil {
		return err
	}
	return unmarshal(answer.Merged, into)
}

func (c *Context) query(query abi.Query) (abi.Answer, error) {
	var answer abi.Answer
	raw, err := json.Marshal(&query)
	if err == nil {
		err = json.Unmarshal(c.ask(raw), &answer)
	}
	switch {
	case answer.Error != "":
		err = errors.New(answer.Error)
	case answer.Invalid != "":
		err = Because("Invalid", errors.New(answer.Invalid))
	case answer.Denied != "":
		err = Because("Denied", errors.New(answer.Denied))
	}
	return answer, err
}

func (c *Context) encode(value any) json.RawMessage {
	raw, err := json.Marshal(value)
	if err != nil && c.fault == nil {
		c.fault = err
	}
	return raw
}
