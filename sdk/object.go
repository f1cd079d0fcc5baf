package sdk

import (
	"bytes"
	"encoding/json"
	"time"
)

// Meta is an object's metadata. Embed it with the tag `json:"metadata"`. A
// write uses its labels, annotations and finalizers.
type Meta struct {
	Name              string            `json:"name,omitzero"`
	Namespace         string            `json:"namespace,omitzero"`
	UID               string            `json:"uid,omitzero"`
	Generation        int64             `json:"generation,omitzero"`
	CreationTimestamp time.Time         `json:"creationTimestamp,omitzero"`
	DeletionTimestamp time.Time         `json:"deletionTimestamp,omitzero"`
	Labels            map[string]string `json:"labels,omitempty"`
	Annotations       map[string]string `json:"annotations,omitempty"`
	Finalizers        []string          `json:"finalizers,omitempty"`
}

// Deleting reports whether the object's deletion has begun.
func (m Meta) Deleting() bool { return !m.DeletionTimestamp.IsZero() }

// Object is an object of which only the metadata matters.
type Object struct {
	Meta `json:"metadata,omitzero"`
}

// Namespaces is the kind Namespace.
var Namespaces = NewKind[Object]("v1", "Namespace")

// ConditionStatus is the status of a condition.
type ConditionStatus string

// The statuses of a condition.
const (
	True    ConditionStatus = "True"
	False   ConditionStatus = "False"
	Unknown ConditionStatus = "Unknown"
)

// Condition is a condition in the status of an object that was read.
type Condition struct {
	Type               string          `json:"type"`
	Status             ConditionStatus `json:"status"`
	Reason             string          `json:"reason,omitzero"`
	Message            string          `json:"message,omitzero"`
	ObservedGeneration int64           `json:"observedGeneration,omitzero"`
}

// Conditions is status.conditions.
type Conditions []Condition

// Unmet says why a condition is not True at that generation, or returns "".
// It suits [Ref.Until]. A condition that names no generation counts as current.
func (conditions Conditions) Unmet(conditionType string, generation int64) string {
	for _, c := range conditions {
		switch {
		case c.Type != conditionType:
		case c.ObservedGeneration != 0 && c.ObservedGeneration != generation:
			return "its controller has not seen the latest change"
		case c.Status == True:
			return ""
		case c.Message != "":
			return c.Message
		default:
			return conditionType + " is " + string(c.Status)
		}
	}
	return "not " + conditionType + " yet"
}

// unmarshal keeps integers in free-form fields exact, as json.Number.
func unmarshal(raw []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	return decoder.Decode(into)
}
