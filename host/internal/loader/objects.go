package loader

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenon/tenon/host/internal/controller"
	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/schema"
	"github.com/tenon/tenon/host/internal/target"
	"github.com/tenon/tenon/sdk/abi"
)

const (
	// APIVersion is that of the kinds Plugin and Policy.
	APIVersion = "tenon.dev/v1alpha1"
	// retryWrite is the wait after a failed write for Tenon's own kinds.
	retryWrite = 2 * time.Second
)

var hosting = abi.Target{Host: true}

// objects reads the cluster's Plugins and Policies.
type objects struct {
	host       *controller.Host
	subscriber *target.Subscriber
	// retries wakes the loader.
	retries *time.Timer
	lease   *controller.Lease
	// defined is when the CRDs were made sure of, and zero until then.
	defined time.Time
	roll    roll

	plugins, policies []*object.Object
}

func newObjects(ctx context.Context, host *controller.Host, enabled bool, wake func()) objects {
	if !enabled {
		return objects{}
	}
	o := objects{host: host, retries: time.AfterFunc(retryWrite, wake), subscriber: target.NewSubscriber(wake), lease: host.Lease("tenon.policies")}
	o.retries.Stop()
	o.lease.OnChange(ctx, wake)
	return o
}

func (o *objects) retry() { o.retries.Reset(retryWrite) }

// read reports whether the objects are known. Until they are, policies may be missing, so nothing may run.
func (o *objects) read(ctx context.Context) bool {
	if o.host == nil {
		return true
	}
	if o.defined.IsZero() {
		err := o.define(ctx)
		if controller.Report(o.host.Log, "", "crds", err); err == nil {
			o.defined = time.Now()
		}
	}
	// A new CRD is established a moment before it is served.
	arriving := time.Since(o.defined) < retryWrite
	session := o.host.World.Begin(o.subscriber, target.Options{})
	defer session.End()
	list := func(kind string) ([]*object.Object, error) {
		found, err := session.List(ctx, abi.Ref{Target: hosting, APIVersion: APIVersion, Kind: kind}, nil)
		switch {
		case errors.Is(err, engine.ErrNotServed):
			o.defined = time.Time{} // its CRD is not served yet, or has been deleted
			return nil, nil
		case errors.Is(err, engine.ErrVersion):
			err = fmt.Errorf("%s %s: %w", APIVersion, kind, err)
		case apierrors.IsForbidden(err):
			err = fmt.Errorf("%w; grant that, or pass --plugin-objects=false", err)
		}
		return found, err
	}
	plugins, err := list("Plugin")
	policies, failed := list("Policy")
	var uncalled error
	if err = errors.Join(err, failed); err == nil {
		uncalled = o.callRoll(ctx, session, policies)
	}
	if err = errors.Join(err, uncalled); err == nil {
		o.plugins, o.policies = plugins, policies
	}
	if arriving = arriving && errors.Is(err, engine.ErrVersion); arriving || o.defined.IsZero() || uncalled != nil {
		o.retry()
	}
	if ctx.Err() == nil && !arriving {
		controller.Report(o.host.Log, "", "objects", err)
	}
	return err == nil
}

func (o *objects) define(ctx context.Context) error {
	crds, err := schema.HostCRDs("Plugin", "Policy")
	session := o.host.World.Begin(nil, target.Options{})
	defer session.End()
	for i := 0; i < len(crds) && err == nil; i++ {
		if err = controller.Define(ctx, session, hosting, "tenon.dev", crds[i], false); errors.Is(err, controller.ErrPending) {
			err = nil
		}
	}
	return err
}

func (o *objects) reportPolicy(ctx context.Context, policy *object.Object, accepted string, fault error) {
	status := map[string]any{}
	if accepted != "" {
		status["accepted"], _ = object.Map([]byte(accepted)) // it came from the server
	}
	state := progress{reason: "Compiled", message: "in force"}
	if fault != nil {
		state = progress{"Stalled", "Invalid", fault.Error()}
		if accepted != "" {
			state.message += "; the last good version stays in force"
		} else {
			state.message += "; no version of it has compiled, so every delete is held"
		}
	}
	if err := writeStatus(ctx, o.host, o.lease, policy, status, state); err != nil {
		o.retry()
	}
}

// progress is how an object stands. condition is "" when it is ready, and else Stalled or Reconciling.
type progress struct{ condition, reason, message string }

// writeStatus adds the conditions that kubectl wait and kstatus read, and writes the status if it has changed.
func writeStatus(ctx context.Context, host *controller.Host, lease *controller.Lease, o *object.Object, status map[string]any, state progress) error {
	if !lease.Held() || host.Shard != "" {
		return nil
	}
	const maxMessage = 4096
	condition := func(conditionType, value string) any {
		since := time.Now().UTC().Format(time.RFC3339)
		if old := o.Get(`status.conditions.#(type=="` + conditionType + `")`); old.Get("status").Str == value {
			since = old.Get("lastTransitionTime").Str
		}
		return map[string]any{
			"type": conditionType, "status": value, "reason": state.reason, "lastTransitionTime": since, "observedGeneration": o.Generation,
			"message": strings.ToValidUTF8(state.message[:min(len(state.message), maxMessage)], ""),
		}
	}
	status["observedGeneration"], status["conditions"] = o.Generation, []any{condition("Ready", "True")}
	if state.condition != "" {
		status["conditions"] = []any{condition("Ready", "False"), condition(state.condition, "True")}
	}
	if stored, _ := object.Map([]byte(o.Get("status").Raw)); reflect.DeepEqual(stored, status) {
		return nil
	}
	session := host.World.Begin(nil, target.Options{Writing: func(string) error { return lease.Check() }})
	defer session.End()
	body := (&object.Object{APIVersion: o.APIVersion, Kind: o.Kind, Meta: object.Meta{Name: o.Name, UID: o.UID}}).With("status", object.Encode(status))
	_, err := session.Apply(ctx, o.Ref(hosting), engine.Apply{Object: body, Manager: object.ManagerPrefix + "host", Status: true})
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) && ctx.Err() == nil {
		host.Log.Warn("the status was not written", "object", o.Kind+"/"+o.Name, "error", err)
		return err
	}
	return nil
}
