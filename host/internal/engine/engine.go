// Package engine runs one pass for one parent, in steps that hand each other
// values: observe, plan, gate, confirm and execute. Only the last writes, and it
// decides nothing. Clusters, "render" and every preview differ only in the World
// that they supply.
package engine

import (
	"context"
	"errors"
	"time"

	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/plugin"
	"github.com/tenon/tenon/host/internal/policy"
	"github.com/tenon/tenon/host/internal/sandbox"
	"github.com/tenon/tenon/sdk/abi"
)

// The annotations by which people steer a parent.
const (
	PausedKey   = "tenon.dev/paused"
	AdoptKey    = "tenon.dev/adopt"
	AbandonKey  = "tenon.dev/abandon"
	OrphanKey   = "tenon.dev/orphan"
	RestoredKey = "tenon.dev/restored"
)

// What a Reader says of a kind or a target that holds no objects.
var (
	ErrNotServed = errors.New("the kind is not served")
	ErrGone      = errors.New("the target does not exist")
)

// ErrVersion is what it says of a kind that may have objects, which cannot be read in the version asked for.
var ErrVersion = errors.New("the kind exists, and is not served in that version")

// ErrOutdated says that something has changed since the pass began.
var ErrOutdated = errors.New("it has changed")

// Reader reads objects. Each Ref has a complete Target. Any error other than
// ErrNotServed and ErrGone means that the truth is not known.
type Reader interface {
	// Namespaced reports the scope of a kind.
	Namespaced(ctx context.Context, ref abi.Ref) (bool, error)
	// Get returns nil for an absent object. It may lag behind others' writes.
	Get(ctx context.Context, ref abi.Ref) (*object.Object, error)
	// Confirm is Get without the lag, in whichever version of the kind is served.
	Confirm(ctx context.Context, ref abi.Ref) (*object.Object, error)
	// List returns what passes the filter, sorted by namespace and name.
	List(ctx context.Context, ref abi.Ref, filter *object.Filter) ([]*object.Object, error)
	// ConfirmList is List without the lag.
	ConfirmList(ctx context.Context, ref abi.Ref, filter *object.Filter) ([]*object.Object, error)
}

// Writer writes objects, and fails with the API server's errors.
type Writer interface {
	Apply(ctx context.Context, ref abi.Ref, apply Apply) (*object.Object, error)
	// Patch is a JSON merge patch.
	Patch(ctx context.Context, ref abi.Ref, manager string, patch []byte) (*object.Object, error)
	// Delete deletes that version of an object, and returns what remains of it, or nil.
	Delete(ctx context.Context, ref abi.Ref, uid, version string) (*object.Object, error)
	Token(ctx context.Context, account abi.Ref, seconds int64, audiences []string) (string, error)
}

// World is what a pass runs on.
type World interface {
	Reader
	Writer
}

// Apply is a forced server-side apply.
type Apply struct {
	Object  *object.Object
	Manager string
	Status  bool
	// Create makes it a conflict if the object exists.
	Create bool
}

// Guest runs a plugin's code.
type Guest interface {
	Call(ctx context.Context, request []byte, answer func([]byte) ([]byte, error)) (sandbox.Output, error)
}

// Schema is a plugin's CUE.
type Schema interface {
	Spec(apiVersion, kind string, spec []byte) ([]byte, error)
	Merge(abi.Merge) ([]byte, error)
}

// Plugin is a revision of a plugin with its configuration.
type Plugin struct {
	plugin.Manifest
	Digest string
	// Config is validated and defaulted, unless ConfigError says what is wrong with it.
	Config      []byte
	ConfigError error
	// Schema and Guest are nil for a plugin that has been unloaded.
	Schema Schema
	Guest  Guest
}

// Input is what a pass starts from.
type Input struct {
	Plugin *Plugin
	Kind   plugin.Parent
	Parent *object.Object
	// Home is the target that holds the parent.
	Home     abi.Target
	Policies *policy.Set
	// ConfirmPolicies, if set, returns an error unless Policies are those that
	// their sources now hold. It is ErrOutdated if they are known not to be.
	ConfirmPolicies func(context.Context) error
	Now             time.Time
	// Turns, if set, makes passes that place take turns.
	Turns *Turns
	// AssumeReady lets every wait of the plugin pass.
	AssumeReady bool
	// Simulated is for a world that is not real. It makes a pass repeatable: writes
	// go one at a time, and Secrets get placeholders for what is random or redacted.
	Simulated bool
	// Audit also asks policy about objects that need no write, and claims that stand.
	Audit bool
	// Contested leaves fields that another controller has changed as they are.
	Contested bool
	// MaxTokenAge, if set, renews tokens at that age at the latest.
	MaxTokenAge time.Duration
	// RestoreWait is how long something that is missing may yet come back from a backup.
	RestoreWait time.Duration
	// Memory is what this host's last pass of the parent left, unless another host may have run it since.
	Memory Memory
}

// Outcome is what came of a pass.
type Outcome struct {
	State State
	// Problem is why the parent is not ready, or nil.
	Problem *Problem
	// Findings are policy's objections and retentions, one for each object.
	Findings []Finding
	// Reported says that the status changed.
	Reported bool
	// Events are worth telling a person.
	Events []Problem
	// Again says that the pass changed something that the plugin had looked at.
	Again bool
	// Retry says that the pass may go better with nothing changed.
	Retry bool
	// Recheck says that a policy objected, and time may change its mind.
	Recheck bool
	RunAt   time.Time
	// Repaired says that a field was put back which someone else had changed.
	Repaired bool
	// Decisions counts policy's verdicts.
	Decisions map[Decision]int
	Fuel      int64
	// Trapped says that the guest did not return. Log is what it printed.
	Trapped bool
	Log     string
	Memory  Memory
}

// State sums up a pass.
type State string

// The states.
const (
	Ready   State = "ready"
	Waiting State = "waiting"
	Failed  State = "failed"
	Skipped State = "skipped"
	Deleted State = "deleted"
)

// Decision is a verdict ("allow", "deny", "hold", "retain") at a decision point.
type Decision struct{ Point, Verdict string }

// Finding is a verdict other than "allow" on one object.
type Finding struct {
	Decision
	Ref     abi.Ref
	Message string
	// Standing says that an audit found it, in a placement that is made.
	Standing bool
}
