package main

import (
	"errors"
	"slices"
	"strings"

	"github.com/tenon/tenon/plugins/internal/openmcp"
	"github.com/tenon/tenon/sdk"
)

var serviceProviders = sdk.NewKind[serviceProvider]("openmcp.cloud/v1alpha1", "ServiceProvider")

type serviceProvider struct {
	Status struct {
		Resources []struct {
			Group   string `json:"group"`
			Version string `json:"version"`
			Kind    string `json:"kind"`
		} `json:"resources"`
	} `json:"status"`
}

// finalize deletes the control plane's services. The host's teardown does the rest, wave by wave.
func finalize(c *sdk.Context, cp *controlPlane) error {
	if err := openmcp.Operate(c, cp.kind(), cp.Meta); err != nil {
		return err
	}
	cp.Status.Phase = "Terminating"

	if theirs, err := othersCluster(c, cp); theirs || err != nil {
		cp.namespace().Retain(c) // it would take the cluster with it
		return err
	}
	if err := condition(c, "AllServicesDeleted", deleteServices(c, cp)); err != nil {
		return err
	}
	c.Condition("AllClusterRequestsDeleted", sdk.False, "WaitingForClusterRequestDeletion", "the condition Ready names what is being deleted")
	if err := spareNamespace(c, cp); err != nil {
		return err
	}
	return takeOverRequests(c, cp)
}

// othersCluster reports whether the cluster, and so the services, are someone else's: a namesake's of
// another kind, or an orphaned one's. A takeover that got as far as the Namespace makes them this one's.
func othersCluster(c *sdk.Context, cp *controlPlane) (bool, error) {
	primary := cp.clusterRequest(cp.Name)
	live, err := primary.Get(c)
	if live == nil {
		return false, err
	}
	hasRequest, requestErr := primary.Ours(c)
	hasNamespace, namespaceErr := cp.namespace().Ours(c)
	ours := hasRequest || hasNamespace && openmcp.Adopts(cp.Meta)
	return !ours, errors.Join(requestErr, namespaceErr)
}

// deleteServices deletes the control plane's namesakes of each kind that a ServiceProvider has registered.
func deleteServices(c *sdk.Context, cp *controlPlane) error {
	providers, err := serviceProviders.List(c, sdk.Filter{Target: platform})
	if err != nil {
		return err
	}
	var left []string
	for _, provider := range providers {
		for _, registered := range provider.Status.Resources {
			kind := sdk.Kind[sdk.Object]{APIVersion: registered.Group + "/" + registered.Version, Kind: registered.Kind}
			if !strings.Contains(registered.Group, ".") || slices.Contains(kinds, sdk.Kind[controlPlane](kind)) {
				continue
			}
			ref := kind.Named(cp.Namespace, cp.Name)
			service, err := ref.Get(c)
			if err != nil && sdk.ReasonOf(err) != "Invalid" { // what is no kind has no objects
				return err
			}
			// A cluster-scoped namesake is not the tenant's.
			if service != nil && service.Namespace == cp.Namespace {
				ref.Delete(c)
				left = append(left, ref.String())
			}
		}
	}
	if len(left) > 0 {
		return waitingFor("ServiceDeletion", "waiting for the deletion of %s", strings.Join(slices.Compact(slices.Sorted(slices.Values(left))), ", "))
	}
	return nil
}

// spareNamespace retains a Namespace that was relabelled, or that holds a Cluster which others use.
func spareNamespace(c *sdk.Context, cp *controlPlane) error {
	ref := cp.namespace()
	namespace, err := ref.Get(c)
	if namespace == nil {
		return err
	}
	inside := sdk.Filter{Target: platform, Namespace: ref.Name}
	clusters, err := openmcp.Clusters.List(c, inside)
	if err != nil {
		return err
	}
	requests, err := openmcp.ClusterRequests.List(c, inside)
	if err != nil {
		return err
	}
	fromOutside := func(finalizer string) bool {
		uid, claim := strings.CutPrefix(finalizer, openmcp.ClaimPrefix)
		return claim && !slices.ContainsFunc(requests, func(r *openmcp.ClusterRequest) bool { return r.UID == uid })
	}
	shared := slices.ContainsFunc(clusters, func(cluster *openmcp.Cluster) bool { return slices.ContainsFunc(cluster.Finalizers, fromOutside) })
	if shared || !(sdk.Selector{MatchLabels: cp.labels()}).Matches(namespace.Labels) {
		ref.Retain(c)
	}
	return nil
}

// takeOverRequests adds to the teardown the primary ClusterRequest, if that was never adopted,
// and in the wave above it those that others have named in finalizers.
func takeOverRequests(c *sdk.Context, cp *controlPlane) error {
	finalizers := slices.DeleteFunc(slices.Clone(cp.Finalizers), func(f string) bool { return !strings.HasPrefix(f, openmcp.ClaimPrefix) })
	cp.holdFor(c, finalizers...)
	c.NextWave() // the Namespace's
	primary := cp.clusterRequest(cp.Name)
	ours, err := primary.Ours(c)
	if err == nil && !ours {
		err = takeOver(c, primary)
	}
	if err != nil {
		return err
	}
	c.NextWave()
	for _, finalizer := range finalizers {
		if name := strings.TrimPrefix(finalizer, openmcp.ClaimPrefix); name != cp.Name {
			if err := takeOver(c, cp.clusterRequest(name)); err != nil {
				return err
			}
		}
	}
	return nil
}

func takeOver(c *sdk.Context, ref sdk.Ref[openmcp.ClusterRequest]) error {
	live, err := ref.Get(c)
	switch {
	case live == nil:
		return err
	case live.Deleting():
		return waitingFor("ClusterRequestDeletion", "%s is being deleted", ref)
	}
	ref.Apply(c, openmcp.ClusterRequest{Spec: live.Spec}, sdk.Adopt)
	return nil
}
