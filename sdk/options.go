package sdk

import "github.com/tenon/tenon/sdk/abi"

// Option changes how an object is written or let go of.
type Option func(*abi.Options)

// CreateOnce creates the object and then leaves its fields alone.
func CreateOnce(o *abi.Options) { o.Create = abi.CreateOnce }

// CreateNever sets fields on someone else's object, or on the parent. They are
// taken off again when they are no longer declared.
func CreateNever(o *abi.Options) { o.Create = abi.CreateNever }

// IfMissing creates the object unless it exists, and never changes or deletes it.
func IfMissing(o *abi.Options) { o.Create, o.Retain = abi.CreateOnce, true }

// Recreate deletes and creates the object when an immutable field changes.
func Recreate(o *abi.Options) { o.Recreate = true }

// Retain leaves the object in place when it is pruned or its parent is
// deleted. A parent of the same name gets it back.
func Retain(o *abi.Options) { o.Retain = true }

// Adopt takes over an object that exists and belongs to no other parent.
func Adopt(o *abi.Options) { o.Adopt = true }

// Background lets a teardown go on without waiting for the object to be gone.
func Background(o *abi.Options) { o.Background = true }

// HolderFinalizer shares the object with other parents, each of which holds it
// by a finalizer that starts with prefix. They must declare the same fields.
// The last holder deletes the object.
func HolderFinalizer(prefix, name string) Option {
	return func(o *abi.Options) { o.Holder = abi.Holder{Prefix: prefix, Name: name} }
}

// HolderLabel is [HolderFinalizer] with a label.
func HolderLabel(prefix, name string) Option {
	return func(o *abi.Options) { o.Holder = abi.Holder{Prefix: prefix, Name: name, Label: true} }
}

// If is option when condition holds, and otherwise nothing.
func If(condition bool, option Option) Option {
	if condition {
		return option
	}
	return func(*abi.Options) {}
}
