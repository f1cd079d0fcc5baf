package engine

import (
	"slices"
	"strings"

	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

// Paused reports whether a parent is to be left alone.
func Paused(parent *object.Object) bool { return control(parent, PausedKey) != "" }

// orphans reports whether the parent has been deleted with the wish that its objects stay.
func (s *scope) orphans() bool {
	return s.Kind.Finalizer != "" && s.Parent.Deleting() && (s.Parent.Orphans() || control(s.Parent, OrphanKey) != "")
}

// Abandons reports whether a parent has given up on a target, which is zero for its own.
func Abandons(parent *object.Object, t abi.Target) bool {
	names := controlList(parent, AbandonKey)
	return t != abi.Target{} && (slices.Contains(names, "true") || slices.Contains(names, t.String()))
}

// MayRedirect reports whether a target may have the Server that it has. The
// host's own credentials go to no server that a plugin or an inventory names.
func MayRedirect(t, home abi.Target) bool {
	return t.Server == "" || t.Secret.Name != "" || t.Server == home.Server && t.Connection == home.Connection
}

// control returns the value of a control annotation, or "" when it is off.
func control(parent *object.Object, key string) string {
	value, set := parent.Annotations[key]
	switch value = strings.TrimSpace(value); {
	case !set || strings.EqualFold(value, "false"):
		return ""
	case value == "" || strings.EqualFold(value, "true"):
		return "true"
	}
	return value
}

// controlList returns the comma-separated items of a control annotation.
func controlList(parent *object.Object, key string) []string {
	return strings.FieldsFunc(control(parent, key), func(r rune) bool { return r == ',' || r == ' ' })
}
