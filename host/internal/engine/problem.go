package engine

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

// Problem is why a parent is not ready, in the words of its conditions.
type Problem struct {
	Reason, Message string
	// Stalled says that it takes a person, or a change of input, to go on.
	Stalled bool
}

func (p *Problem) Error() string { return p.Message }

// The host's reasons. docs/runbooks.md gives the remedy for each.
const (
	ReasonInvalid        = "Invalid"
	ReasonConfiguration  = "ConfigurationProblem"
	ReasonPluginFailed   = "PluginFailed"
	ReasonPluginUnloaded = "PluginUnloaded"
	ReasonNotGranted     = "NotGranted"
	ReasonDenied         = "Denied"
	ReasonHeld           = "Held"
	ReasonConflict       = "Conflict"
	ReasonContested      = "Contested"
	ReasonImmutable      = "Immutable"
	ReasonForbidden      = "Forbidden"
	ReasonUnreachable    = "Unreachable"
	ReasonNotServed      = "NotServed"
	ReasonUnconfirmed    = "Unconfirmed"
	ReasonWriteFailed    = "WriteFailed"
	ReasonRestoring      = "Restoring"
	ReasonVanished       = "Vanished"
	ReasonWaiting        = "Waiting"
	ReasonDeleting       = "Deleting"
	ReasonInventory      = "BadInventory"
)

func stalled(reason, format string, args ...any) *Problem {
	return &Problem{reason, fmt.Sprintf(format, args...), true}
}

func waiting(reason, format string, args ...any) *Problem {
	return &Problem{reason, fmt.Sprintf(format, args...), false}
}

// problemOf returns the Problem in err, or makes one with the reason given.
func problemOf(err error, reason string) *Problem {
	if problem, ok := errors.AsType[*Problem](err); ok {
		return &Problem{problem.Reason, err.Error(), problem.Stalled}
	}
	return stalled(reason, "%v", err)
}

// summarize makes one Problem of several, with the stalled ones first.
func summarize(problems []*Problem) *Problem {
	const named = 5
	var summary *Problem
	seen := map[string]bool{}
	for _, wantStalled := range []bool{true, false} {
		for _, p := range problems {
			if p == nil || p.Stalled != wantStalled || seen[p.Message] {
				continue
			}
			seen[p.Message] = true
			if summary == nil {
				summary = new(*p)
			} else if len(seen) <= named {
				summary.Message += "; " + p.Message
			}
		}
	}
	if len(seen) > named {
		summary.Message += fmt.Sprintf("; and %d more", len(seen)-named)
	}
	return summary
}

// printable bounds a message and keeps it from steering a terminal.
func printable(message string) string {
	const limit = 4096
	if len(message) > limit {
		message = strings.ToValidUTF8(message[:limit], "") + "…"
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, message)
}

var (
	reasonPattern = regexp.MustCompile(`^[A-Za-z]([A-Za-z0-9_,:]{0,254}[A-Za-z0-9_])?$`)
	// What the API server says of a field that can be set only on creation.
	immutablePattern = regexp.MustCompile(`immutable|may not change once set|cannot change roleRef|updates to statefulset spec for fields other than|pod updates may not change`)
	// Refusals that the API server words itself, from names alone.
	harmlessPattern = regexp.MustCompile(`^(secrets "[^"]*" is forbidden: (User "[^"]*" cannot |unable to create new content|exceeded quota)|namespaces "[^"]*" not found$)`)
)

// immutableFields returns the fields that a refusal blames, if each is immutable.
func immutableFields(err error) []string {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsInvalid(err) || status.ErrStatus.Details == nil {
		return nil
	}
	var fields []string
	for _, cause := range status.ErrStatus.Details.Causes {
		if !immutablePattern.MatchString(cause.Message) {
			return nil
		}
		fields = append(fields, cause.Field)
	}
	return fields
}

// refusal describes a failed write. It is the one place where a server's words
// enter a message, and for a Secret those may repeat its values.
func refusal(verb string, ref abi.Ref, err error) *Problem {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	if errors.Is(err, ErrVersion) {
		return waiting(ReasonNotServed, "%s %s: %v", verb, ref, err)
	} else if !answered {
		return waiting(ReasonUnreachable, "%s %s: %v", verb, ref, err)
	}
	detail := status.ErrStatus.Message
	if object.IsSecret(ref.APIVersion, ref.Kind) && !harmlessPattern.MatchString(detail) {
		detail = fmt.Sprintf("refused with status %d %s (the server's message is withheld, as it may hold values)", status.ErrStatus.Code, status.ErrStatus.Reason)
	}
	switch {
	case apierrors.IsForbidden(err):
		return stalled(ReasonForbidden, "%s %s: %s", verb, ref, detail)
	case apierrors.IsInvalid(err) || apierrors.IsBadRequest(err):
		return stalled(ReasonWriteFailed, "%s %s: %s", verb, ref, detail)
	}
	return waiting(ReasonWriteFailed, "%s %s: %s", verb, ref, detail)
}
