// Package sdk is what a Tenon plugin is written with.
//
// A plugin is a pure function from a parent object to the objects that should
// exist. It reads through the host, declares what it wants, and returns; the
// host does the writing.
//
//	var apps = sdk.NewKind[App]("example.com/v1", "App")
//
//	func init() { apps.Reconcile(reconcile) }
//	func main() {}
//
//	func reconcile(c *sdk.Context, app *App) error {
//		migration := jobs.Named(app.Namespace, app.Name).Apply(c, migrationJob(app), sdk.Recreate)
//		if err := c.Await(migration); err != nil {
//			app.Status.Phase = "Migrating"
//			return err
//		}
//		return c.Await(deployments.Named(app.Namespace, app.Name).Apply(c, deployment(app)))
//	}
//
// What the function returns decides what the host does. With nil it writes
// what was declared and prunes the rest. With an error from [Context.Await] or
// [Wait] it writes and prunes nothing. With any other error it writes only
// status. Memory is reset after every call.
package sdk

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/tenon/tenon/sdk/abi"
)

// Kind is an API kind whose objects decode into T.
type Kind[T any] struct{ APIVersion, Kind string }

// NewKind returns a Kind. Call it for a package-level variable: it prepares
// the JSON codec for T, which every call would otherwise do again.
func NewKind[T any](apiVersion, kind string) Kind[T] {
	warm[T]()
	return Kind[T]{apiVersion, kind}
}

// Reconcile registers the function for parents of this kind. The parent's
// Status field arrives as stored; what it holds on return becomes the plugin's
// part of the status. Set conditions with [Context.Condition].
func (k Kind[T]) Reconcile(fn func(*Context, *T) error) {
	handlers[step{k.APIVersion, k.Kind, false}] = handle(fn)
}

// Finalize registers the function that runs when a parent is deleted, before
// the host tears down its inventory. The manifest must say "finalize: true".
// Once it has returned nil and the teardown has begun, it is not called again.
func (k Kind[T]) Finalize(fn func(*Context, *T) error) {
	handlers[step{k.APIVersion, k.Kind, true}] = handle(fn)
}

type step struct {
	apiVersion, kind string
	finalize         bool
}

var handlers = map[step]func(*Context, json.RawMessage) error{}

func handle[T any](fn func(*Context, *T) error) func(*Context, json.RawMessage) error {
	return func(c *Context, raw json.RawMessage) error {
		parent, err := decode[T](raw)
		if err != nil {
			return fmt.Errorf("decode the parent: %w", err)
		}
		err = fn(c, parent)
		if value := reflect.ValueOf(parent).Elem(); value.Kind() == reflect.Struct {
			if status := value.FieldByName("Status"); status.IsValid() {
				c.result.Status = c.encode(status.Interface())
			}
		}
		return err
	}
}

// run serves one call. ask carries a query to the host.
func run(request []byte, ask func([]byte) []byte) []byte {
	c := &Context{ask: ask}
	c.conclude(c.serve(request))
	result, err := json.Marshal(&c.result)
	if err != nil {
		panic(err)
	}
	return result
}

func (c *Context) serve(raw []byte) error {
	var request abi.Request
	if err := json.Unmarshal(raw, &request); err != nil {
		return err
	}
	c.Now, c.Seed, c.Preview, c.config = request.Now, request.Seed, request.AssumeReady, request.Config
	handler := handlers[step{request.APIVersion, request.Kind, request.Finalize}]
	if handler == nil {
		method := "Reconcile"
		if request.Finalize {
			method = "Finalize"
		}
		return fmt.Errorf("the plugin calls no %s for %s %s", method, request.APIVersion, request.Kind)
	}
	err := handler(c, request.Parent)
	if c.fault != nil {
		return c.fault
	}
	return err
}

func (c *Context) conclude(err error) {
	switch {
	case err == nil:
		c.result.Outcome = abi.Complete
		return
	case errors.Is(err, Skip):
		c.result = abi.Result{Outcome: abi.Skipped, RunAt: c.result.RunAt}
		return
	case IsWaiting(err):
		c.result.Outcome = abi.Waiting
	default:
		c.result.Outcome = abi.Failed
	}
	c.result.Reason, c.result.Message = ReasonOf(err), err.Error()
}

func decode[T any](raw json.RawMessage) (*T, error) {
	value := new(T)
	return value, unmarshal(raw, value)
}

func warm[T any]() {
	if raw, err := json.Marshal(new(T)); err == nil {
		_, _ = decode[T](raw) // only the codec's caches matter
	}
}

func init() {
	warm[abi.Request]()
	warm[abi.Result]()
	warm[abi.Query]()
	warm[abi.Answer]()
}
