package main

import (
	"cmp"

	"github.com/tenon/tenon/plugins/internal/openmcp"
	"github.com/tenon/tenon/sdk"
)

const (
	providerLabel = "clusters.openmcp.cloud/provider"
	profileLabel  = "clusters.openmcp.cloud/profile"
)

var profiles = sdk.NewKind[profile]("clusters.openmcp.cloud/v1alpha1", "ClusterProfile")

type profile struct {
	Spec struct {
		ProviderRef openmcp.LocalReference `json:"providerRef"`
	} `json:"spec"`
}

// route puts the request's Cluster, profile and provider on it, and returns the provider.
func route(c *sdk.Context, cfg config, r *request) (string, error) {
	if r.Spec.ClusterRef.Name == "" {
		ref := openmcp.ClusterRequests.Named(r.Spec.RequestRef.Namespace, r.Spec.RequestRef.Name)
		placed, err := need(c, r, ref)
		if err != nil {
			return "", err
		}
		if placed.Status.Phase != openmcp.Granted || placed.Status.Cluster.Name == "" {
			return "", sdk.Because("WaitingForClusterRequest", sdk.Wait("%s is not granted yet", ref))
		}
		r.Spec.ClusterRef = placed.Status.Cluster
	}
	cluster, err := clusterOf(c, r)
	if err != nil {
		return "", err
	}
	// A preview goes on without the profile, to show what Tenon would grant.
	provider := cfg.ProviderName
	if p, err := need(c, r, profiles.Named("", cluster.Spec.Profile)); err == nil {
		provider = p.Spec.ProviderRef.Name
	} else if !c.Preview || !sdk.IsWaiting(err) {
		return "", err
	}
	routed := self(r).Apply(c, request{
		Meta: sdk.Meta{Labels: map[string]string{providerLabel: provider, profileLabel: cluster.Spec.Profile}},
		Spec: openmcp.AccessSpec{ClusterRef: r.Spec.ClusterRef},
	}, sdk.CreateNever)
	if err := routed.Exists().Ready(c); openmcp.Blocked(err) {
		return "", err
	}
	c.NextWave()
	return provider, nil
}

func clusterOf(c *sdk.Context, r *request) (*openmcp.Cluster, error) {
	return need(c, r, openmcp.Clusters.Named(cmp.Or(r.Spec.ClusterRef.Namespace, r.Namespace), r.Spec.ClusterRef.Name))
}

// need reads an object without which the request is pending.
func need[T any](c *sdk.Context, r *request, ref sdk.Ref[T]) (*T, error) {
	live, err := ref.Get(c)
	if err == nil && live == nil {
		r.Status.Phase = openmcp.Pending
		err = sdk.Because("WaitingFor"+ref.Kind, sdk.Wait("%s does not exist", ref))
	}
	return live, err
}

// history reports whether earlier passes have routed the request, and whether they have granted it anything.
func history(c *sdk.Context) (routed, granted bool, err error) {
	written, err := c.Inventory()
	for _, ref := range written {
		routed, granted = routed || ref.Kind == requests.Kind, granted || ref.Kind != requests.Kind
	}
	return routed, granted, err
}

// labelled returns the provider that the request is routed to, if it is.
func labelled(r *request) string {
	if r.Labels[profileLabel] == "" || r.Spec.ClusterRef.Name == "" {
		return ""
	}
	return r.Labels[providerLabel]
}
