package controller

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tenon/tenon/host/internal/config"
	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/plugin"
	"github.com/tenon/tenon/host/internal/schema"
	"github.com/tenon/tenon/host/internal/target"
	"github.com/tenon/tenon/sdk/abi"
)

// definedBy, on a CRD that Tenon installed, holds a plugin's name and the hash of what it defined.
const definedBy = "tenon.dev/defined-by"

// ErrPending is for a CRD that is written and not yet served.
var ErrPending = errors.New("is not yet served")

// install keeps a plugin's CRDs and its record in place.
func (j *job) install(ctx context.Context, session *target.Session, leading bool) next {
	rollout := j.serving.Rollout
	if !leading || rollout.Stable.Guest == nil || j.host.policies.Load() == nil {
		return next{}
	}
	var failed, pending error
	if j.host.Shard == "" {
		failed, pending = rollout.Install(ctx, session)
	}
	Report(j.log, j.name, "crds", failed)
	if rollout.Installed != nil {
		rollout.Installed(errors.Join(failed, pending))
	}
	unrecorded := j.host.records.store(ctx, rollout)
	Report(j.log, j.name, "record", unrecorded)
	return next{after: j.task.backoff(failed != nil || unrecorded != nil)}
}

// Applier is what it takes to install a CRD.
type Applier interface {
	Get(ctx context.Context, ref abi.Ref) (*object.Object, error)
	Apply(ctx context.Context, ref abi.Ref, apply engine.Apply) (*object.Object, error)
}

// Install defines the plugin's CRDs, each in its home.
func (r *Rollout) Install(ctx context.Context, world Applier) (failed, pending error) {
	// A canary's schema is the wider one, or it would not have been accepted.
	defined := map[string]plugin.CRD{}
	for _, p := range r.revisions() {
		for _, crd := range p.CRDs {
			defined[crd.Home+" "+crdName(crd.Object)] = crd
		}
	}
	for _, crd := range defined {
		home, err := config.HomeAt(r.Stable.Config, crd.Home)
		if err != nil || home.Export != "" || crd.Home != "" && r.Stable.ConfigError != nil {
			continue
		}
		if err := Define(ctx, world, home.Target, r.Stable.Name, crd.Object, r.Force); errors.Is(err, ErrPending) {
			pending = err
		} else if err != nil && (failed == nil || err.Error() < failed.Error()) {
			failed = err
		}
	}
	return failed, pending
}

// Define installs or updates a CRD for its owner. One that someone else installed is left alone.
func Define(ctx context.Context, world Applier, on abi.Target, owner string, crd []byte, force bool) error {
	ref := abi.Ref{Target: on, APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition", Name: crdName(crd)}
	live, err := world.Get(ctx, ref)
	if err != nil {
		return fmt.Errorf("read %s: %w", ref, err)
	}
	wanted, err := object.Decode(crd)
	if err != nil {
		return err
	}
	mark := owner + " " + inventory.Hash(crd)
	if live != nil {
		held, stored := live.Annotations[definedBy], object.Encode(live)
		if held == mark || !strings.HasPrefix(held, owner+" ") {
			return established(live)
		}
		if edits := schema.Breaking(stored, crd); len(edits) > 0 {
			switch {
			case len(schema.Breaking(crd, stored)) == 0:
				return established(live) // an earlier revision is back, and a later one's fields stay
			case !force:
				return fmt.Errorf(`%w; the CRD is left as it is. To accept that: tenon plugin inspect FILE --crds | kubectl replace -f -`, losesFields(crd, edits))
			}
		}
		wanted.ResourceVersion = live.ResourceVersion
	}
	if wanted.Annotations == nil {
		wanted.Annotations = map[string]string{}
	}
	wanted.Annotations[definedBy] = mark
	live, err = world.Apply(ctx, ref, engine.Apply{Object: wanted, Manager: object.ManagerPrefix + owner, Create: live == nil})
	if err != nil {
		return fmt.Errorf("install %s: %w", ref, err)
	}
	return established(live)
}

func established(crd *object.Object) error {
	if crd.Get(`status.conditions.#(type=="Established").status`).Str == "True" {
		return nil
	}
	if names := crd.Get(`status.conditions.#(type=="NamesAccepted")`); names.Get("status").Str == "False" {
		return fmt.Errorf("CRD %s is not served: %s", crd.Name, names.Get("message").Str)
	}
	return fmt.Errorf("CRD %s %w", crd.Name, ErrPending)
}
