// The scheduler assigns each ClusterRequest a Cluster, which it reuses or creates.
package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tenon/tenon/plugins/internal/openmcp"
	"github.com/tenon/tenon/sdk"
)

type (
	request = openmcp.ClusterRequest
	cluster = openmcp.Cluster
)

var (
	requests = openmcp.ClusterRequests
	clusters = openmcp.Clusters
)

const (
	deleteWithoutRequests = "clusters.openmcp.cloud/delete-without-requests"
	randomizeName         = "clusters.openmcp.cloud/randomize-cluster-name"
)

func main() {}

func init() {
	requests.Reconcile(schedule)
	requests.Finalize(release)
	clusters.Reconcile(sweep)
	clusters.Finalize(sweep)
}

func schedule(c *sdk.Context, r *request) error {
	var cfg config
	if err := errors.Join(c.Config(&cfg), openmcp.Operate(c, requests, r.Meta)); err != nil {
		return err
	}
	if !cfg.Selectors.Requests.Matches(r.Labels) {
		return sdk.Skip
	}
	if r.Status.Cluster.Name != "" {
		return keep(c, cfg, r)
	}
	r.Status.Phase = openmcp.Pending

	// A claim without a status is from a pass that was cut short, or from before a
	// restore. The host finds that by the request's name, which may have been reused.
	claimed, err := clusters.List(c, sdk.Filter{Finalizer: openmcp.ClaimPrefix + r.UID})
	if err != nil {
		return err
	}
	for _, existing := range claimed {
		if slices.Contains(existing.Finalizers, openmcp.ClaimPrefix+r.UID) || slices.Contains(existing.Spec.Purposes, r.Spec.Purpose) {
			grant(c, cfg, r, existing)
			return nil
		}
	}
	return place(c, cfg, r)
}

// keep holds a request to the Cluster in its status, and re-creates that if it is gone.
func keep(c *sdk.Context, cfg config, r *request) error {
	assigned := r.Status.Cluster
	existing, err := clusters.Named(assigned.Namespace, assigned.Name).Get(c)
	if err != nil {
		return err
	}
	if existing != nil {
		if existing.Deleting() && !slices.Contains(existing.Finalizers, openmcp.ClaimPrefix+r.UID) {
			return sdk.Wait("Cluster %s/%s is being deleted, and will be made again", existing.Namespace, existing.Name)
		}
		grant(c, cfg, r, existing)
		return nil
	}
	mapping, err := cfg.mapping(r)
	if err != nil {
		return err
	}
	// Every tenant's claim comes back with it, or a newcomer could take their room.
	tenants, err := tenantsOf(c, assigned.Namespace, assigned.Name)
	if err != nil {
		return err
	}
	fresh := mapping.instantiate(r, assigned.Name)
	fresh.Namespace = assigned.Namespace
	for _, tenant := range tenants {
		if tenant.UID != r.UID {
			fresh.Finalizers = append(fresh.Finalizers, openmcp.ClaimPrefix+tenant.UID)
		}
	}
	create(c, r, fresh)
	return nil
}

// tenantsOf lists the requests that were granted a Cluster and still want it, with or without a claim.
func tenantsOf(c *sdk.Context, namespace, name string) ([]*request, error) {
	granted, err := requests.List(c, sdk.Filter{Fields: map[string]string{"status.cluster.namespace": namespace, "status.cluster.name": name}})
	return slices.DeleteFunc(granted, (*request).Deleting), err
}

// release runs at deletion. The host gives up the claims that it declares, and
// deletes a Cluster that loses its last one, by the labels that it has now.
func release(c *sdk.Context, r *request) error {
	if err := openmcp.Operate(c, requests, r.Meta); err != nil {
		return err
	}
	claimed, err := clusters.List(c, sdk.Filter{Finalizer: openmcp.ClaimPrefix + r.UID})
	for _, existing := range claimed {
		claim(c, r, existing, cluster{Meta: propagated(r, existing)}, sdk.CreateNever)
	}
	return err
}

// grant claims a Cluster that exists.
func grant(c *sdk.Context, cfg config, r *request, existing *cluster) {
	ref := claim(c, r, existing, cluster{Meta: propagated(r, existing)}, sdk.CreateNever)
	if !existing.Spec.Shared() {
		// What came with the Cluster's creation is not pruned by a later apply.
		template := cfg.PurposeMappings[r.Spec.Purpose].Template.Metadata
		ref.RemoveLabels(c, dropped(existing.Labels, r.Labels, template.Labels)...)
		ref.RemoveAnnotations(c, dropped(existing.Annotations, r.Annotations, template.Annotations)...)
	}
	assign(r, existing)
}

// create makes a Cluster with its first claim. Later edits of the template do not reach it.
func create(c *sdk.Context, r *request, fresh cluster) {
	claim(c, r, &fresh, fresh, sdk.CreateOnce)
	assign(r, &fresh)
}

func assign(r *request, to *cluster) {
	r.Status.Phase = openmcp.Granted
	r.Status.Cluster = openmcp.Reference{Namespace: to.Namespace, Name: to.Name}
}

func claim(c *sdk.Context, r *request, on *cluster, fields cluster, create sdk.Option) sdk.Ref[cluster] {
	wait := !on.Spec.Shared()
	if r.Spec.WaitForClusterDeletion != nil {
		wait = *r.Spec.WaitForClusterDeletion
	}
	return clusters.Named(on.Namespace, on.Name).Apply(c, fields, create,
		sdk.HolderFinalizer(openmcp.ClaimPrefix, r.UID),
		sdk.If(on.Labels[deleteWithoutRequests] != "true", sdk.Retain),
		sdk.If(!wait, sdk.Background))
}

// propagated is the request's metadata that an Exclusive Cluster carries.
func propagated(r *request, to *cluster) sdk.Meta {
	if to.Spec.Shared() {
		return sdk.Meta{}
	}
	prefixed := func(all map[string]string) map[string]string {
		some := maps.Clone(all)
		maps.DeleteFunc(some, func(key, _ string) bool { return !strings.HasPrefix(key, openmcp.MetadataPrefix) })
		return some
	}
	return sdk.Meta{Labels: prefixed(r.Labels), Annotations: prefixed(r.Annotations)}
}

func dropped(onCluster, onRequest, onTemplate map[string]string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(onCluster)), func(key string) bool {
		_, requested := onRequest[key]
		_, templated := onTemplate[key]
		return requested || templated || !strings.HasPrefix(key, openmcp.MetadataPrefix)
	})
}

// sweep frees the room held by requests that were removed by force.
func sweep(c *sdk.Context, existing *cluster) error {
	var cfg config
	if err := c.Config(&cfg); err != nil {
		return err
	}
	var uids []string
	for _, finalizer := range existing.Finalizers {
		if uid, ok := strings.CutPrefix(finalizer, openmcp.ClaimPrefix); ok {
			uids = append(uids, uid)
		}
	}
	if len(uids) == 0 || !cfg.Selectors.Clusters.Matches(existing.Labels) {
		return sdk.Skip
	}
	alive, err := requests.List(c, sdk.Filter{UIDs: uids})
	if err != nil {
		return fmt.Errorf("look for the requests that claim it: %w", err)
	}
	ref := clusters.Named(existing.Namespace, existing.Name)
	if len(alive) == 0 && existing.Labels[deleteWithoutRequests] == "true" {
		// A request that was restored from a backup has a new UID, and no claim yet.
		tenants, err := tenantsOf(c, existing.Namespace, existing.Name)
		if err != nil {
			return fmt.Errorf("look for the requests that were granted it: %w", err)
		}
		if len(tenants) == 0 {
			ref.Delete(c)
		}
	}
	for _, uid := range uids {
		if !slices.ContainsFunc(alive, func(r *request) bool { return r.UID == uid }) {
			ref.RemoveFinalizers(c, openmcp.ClaimPrefix+uid)
		}
	}
	return nil
}
