// Package abi holds the JSON messages that pass between Tenon's host and a
// plugin. docs/abi.md describes the functions that carry them.
package abi

import (
	"encoding/json"
	"time"
)

// Version is the version of the messages and of the functions that carry them.
const Version = 1

// Request is the input of one call.
type Request struct {
	// Finalize is set when the parent is being deleted.
	Finalize bool `json:"finalize,omitzero"`
	// APIVersion and Kind repeat the parent's, so that a plugin decodes it once.
	APIVersion string          `json:"apiVersion"`
	Kind       string          `json:"kind"`
	Parent     json.RawMessage `json:"parent"`
	// Config is the plugin's configuration, validated and defaulted.
	Config json.RawMessage `json:"config,omitzero"`
	Now    time.Time       `json:"now"`
	// Seed is derived from the parent's UID. It is no secret.
	Seed string `json:"seed"`
	// AssumeReady, in a preview, tells the plugin to let every wait pass.
	AssumeReady bool `json:"assumeReady,omitzero"`
}

// Outcome says what the host may do with a Result.
type Outcome string

// The outcomes of a call.
const (
	// Complete writes what is declared and prunes what is not.
	Complete Outcome = "complete"
	// Waiting writes what is declared and prunes nothing.
	Waiting Outcome = "waiting"
	// Failed writes only status.
	Failed Outcome = "failed"
	// Skipped writes nothing at all.
	Skipped Outcome = "skipped"
)

// Result is the output of one call.
type Result struct {
	Outcome Outcome `json:"outcome"`
	// Reason and Message say why the parent is not ready. A complete result
	// without them is ready.
	Reason  string `json:"reason,omitzero"`
	Message string `json:"message,omitzero"`
	// Errored marks a complete result whose Message reports errors.
	Errored bool `json:"errored,omitzero"`
	// Independent says that a write which is refused or fails stops neither
	// the other writes nor pruning.
	Independent bool `json:"independent,omitzero"`

	Writes []Write `json:"writes,omitzero"`
	// Keep names inventory entries to leave exactly as they are.
	Keep []Ref `json:"keep,omitzero"`
	// Retain names inventory entries to let go of without deleting them.
	Retain []Ref `json:"retain,omitzero"`
	// Delete names objects, read in this call, to delete.
	Delete []Ref `json:"delete,omitzero"`
	// Remove takes metadata off objects read in this call, or off the parent.
	Remove []Removal `json:"remove,omitzero"`

	// Status holds the plugin's status fields, without conditions.
	Status     json.RawMessage `json:"status,omitzero"`
	Conditions []Condition     `json:"conditions,omitzero"`
	// RunAt asks for another call at that time.
	RunAt time.Time `json:"runAt,omitzero"`
}

// Condition is a status condition. The host adds its time and generation.
type Condition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason"`
	Message string `json:"message,omitzero"`
}

// Removal takes finalizers, labels and annotations off an object.
type Removal struct {
	Ref         Ref      `json:"ref"`
	Finalizers  []string `json:"finalizers,omitzero"`
	Labels      []string `json:"labels,omitzero"`
	Annotations []string `json:"annotations,omitzero"`
}
