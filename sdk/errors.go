package sdk

import (
	"errors"
	"fmt"
)

// Skip, returned by a plugin, leaves the parent alone: no finalizer, no status
// and, at deletion, no teardown.
var Skip = errors.New("skipped") //nolint:revive,staticcheck // an outcome, like fs.SkipDir

type waitError struct{ error }

// Wait returns a waiting error: what was declared is written, nothing is
// pruned, and the plugin runs again when something that it read changes.
func Wait(format string, args ...any) error { return waitError{fmt.Errorf(format, args...)} }

// IsWaiting reports whether err comes from [Wait] or [Context.Await].
func IsWaiting(err error) bool { return errors.As(err, new(waitError)) }

type reasonError struct {
	error
	reason string
}

func (e reasonError) Unwrap() error { return e.error }

// Because gives err the CamelCase reason that the parent's conditions show. It
// returns nil for nil.
func Because(reason string, err error) error {
	if err == nil {
		return nil
	}
	return reasonError{err, reason}
}

// ReasonOf returns the reason given to err, or else "Waiting" or "Failed".
func ReasonOf(err error) string {
	var reasoned reasonError
	switch {
	case errors.As(err, &reasoned):
		return reasoned.reason
	case IsWaiting(err):
		return "Waiting"
	}
	return "Failed"
}
