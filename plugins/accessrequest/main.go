// The accessrequest plugin routes each AccessRequest to the provider of its
// Cluster. If that provider is Tenon, it also grants the request.
package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/tenon/tenon/plugins/internal/openmcp"
	"github.com/tenon/tenon/sdk"
)

type request = openmcp.AccessRequest

var requests = openmcp.AccessRequests

type config struct {
	Selector     sdk.Selector `json:"selector"`
	Routing      bool         `json:"routing"`
	Fulfilment   bool         `json:"fulfilment"`
	ProviderName string       `json:"providerName"`
	Environment  string       `json:"environment"`
}

func (cfg config) answersFor(provider string) bool {
	return cfg.Fulfilment && provider == cfg.ProviderName
}

// denied is both a phase and the reason that policy's refusals have.
const denied = "Denied"

func main() {}

func init() {
	requests.Reconcile(reconcile)
	requests.Finalize(func(c *sdk.Context, r *request) error { return openmcp.Operate(c, requests, r.Meta) })
}

func reconcile(c *sdk.Context, r *request) error {
	var cfg config
	if err := errors.Join(c.Config(&cfg), openmcp.Operate(c, requests, r.Meta)); err != nil {
		return err
	}
	if !cfg.Selector.Matches(r.Labels) {
		return sdk.Skip
	}
	seen := r.Status.Phase != "" && r.Status.ObservedGeneration == r.Generation
	if !seen {
		r.Status.Phase, r.Status.ObservedGeneration = openmcp.Pending, r.Generation
	}
	err := serve(c, cfg, r, seen)
	if err != nil {
		notReady(c, r, err)
	}
	return err
}

func serve(c *sdk.Context, cfg config, r *request, seen bool) error {
	expiry, err := expire(c, r)
	if err != nil {
		return err
	}
	routed, granted, err := history(c)
	if err != nil {
		return err
	}
	provider := labelled(r)
	theirs := !granted && !cfg.answersFor(provider)
	handedOver := theirs && provider != "" && (routed || r.Status.Phase == openmcp.Granted)
	switch {
	case theirs && !cfg.Routing, handedOver && seen:
		return sdk.Skip
	case handedOver || !cfg.Routing:
		self(r).Keep(c)
	default:
		if provider, err = route(c, cfg, r); err != nil {
			return err
		}
	}
	if cfg.answersFor(provider) {
		return fulfil(c, cfg, r, expiry)
	}
	// Pending is another provider's cue. Whatever Tenon granted is pruned.
	r.Status.Phase, r.Status.SecretRef = openmcp.Pending, openmcp.LocalReference{}
	return nil
}

// expire deletes a request whose ttl is over, and else returns when it will be.
func expire(c *sdk.Context, r *request) (time.Time, error) {
	if r.Spec.TTL == "" {
		return time.Time{}, nil
	}
	ttl, err := time.ParseDuration(r.Spec.TTL)
	if err != nil {
		return time.Time{}, sdk.Because("Invalid", fmt.Errorf("spec.ttl: %w", err))
	}
	expiry := r.CreationTimestamp.Add(ttl)
	if c.Now.Before(expiry) {
		c.RunAt(expiry)
		return expiry, nil
	}
	self(r).Delete(c)
	return expiry, sdk.Because("Expired", sdk.Wait("its ttl of %s is over", r.Spec.TTL))
}

// notReady says why. A request that was granted stays so through a passing fault.
func notReady(c *sdk.Context, r *request, err error) {
	reason := sdk.ReasonOf(err)
	switch {
	case reason == denied:
		r.Status.Phase = denied
	case r.Status.Phase == denied:
		r.Status.Phase = openmcp.Pending
	}
	c.Condition("Ready", sdk.False, reason, err.Error())
}

func self(r *request) sdk.Ref[request] { return requests.Named(r.Namespace, r.Name) }
