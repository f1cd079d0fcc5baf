package main

import (
	"cmp"
	"strings"

	"github.com/tenon/tenon/plugins/internal/openmcp"
	"github.com/tenon/tenon/sdk"
)

const purposeLabel = core + "purpose"

// requestCluster declares the ClusterRequest, and returns it once it is granted.
func requestCluster(c *sdk.Context, cfg config, cp *controlPlane) (*openmcp.ClusterRequest, error) {
	ref := cp.clusterRequest(cp.Name)
	live, err := ref.Get(c)
	if err != nil {
		return nil, err
	}
	home, err := sdk.Namespaces.Named("", cp.Namespace).Get(c)
	if err != nil {
		return nil, err
	}

	wanted := openmcp.ClusterRequest{Meta: sdk.Meta{Labels: cp.labels()}}
	wanted.Labels[openmcp.MetadataPrefix+"cp-name"], wanted.Labels[openmcp.MetadataPrefix+"cp-namespace"] = cp.Name, cp.Namespace
	for _, key := range []string{"project", "workspace"} {
		if home != nil && home.Labels[core+key] != "" {
			wanted.Labels[openmcp.MetadataPrefix+key] = home.Labels[core+key]
		}
	}
	switch purpose, labelled := cp.Labels[purposeLabel]; {
	case live != nil:
		wanted.Spec = live.Spec // it is immutable
	case labelled && !strings.Contains(purpose, "mcp"):
		return nil, invalid(`label %s: %q must contain "mcp"`, purposeLabel, purpose)
	default:
		wanted.Spec.Purpose, wanted.Spec.WaitForClusterDeletion = cmp.Or(purpose, cfg.Purpose), new(true)
	}

	if err := ref.Apply(c, wanted).Exists().Ready(c); openmcp.Blocked(err) {
		return nil, err
	}
	live = cmp.Or(live, &wanted)
	if live.Status.Phase != openmcp.Granted && !c.Preview {
		if why := objection(live.Status.Conditions); why != "" {
			return nil, waitingFor("ClusterRequest", "%s: %s", ref, why)
		}
		return nil, waitingFor("ClusterRequest", "%s is not granted yet", ref)
	}
	c.NextWave()
	return live, nil
}

// checkPurpose objects to a label that was changed after the Cluster was requested.
func checkPurpose(c *sdk.Context, cp *controlPlane, request *openmcp.ClusterRequest) error {
	if purpose, labelled := cp.Labels[purposeLabel]; labelled && purpose != request.Spec.Purpose {
		return condition(c, "Meta", invalid("label %s cannot change: set it to %q", purposeLabel, request.Spec.Purpose))
	}
	return nil
}

// mirror shows the Cluster's conditions and endpoints, and returns the first condition that is not True.
func mirror(c *sdk.Context, cfg config, cp *controlPlane, assigned openmcp.Reference) (unhealthy error) {
	const synced = "ClusterConditionsSynced"
	cp.Status.Endpoints = nil
	if assigned.Name == "" {
		return condition(c, synced, waitingFor("ClusterRequest", "the ClusterRequest names no Cluster yet"))
	}
	ref := openmcp.Clusters.Named(assigned.Namespace, assigned.Name).On(platform)
	cluster, err := ref.Get(c)
	if cluster == nil {
		return condition(c, synced, cmp.Or(err, waitingFor("Cluster", "%s does not exist", ref)))
	}

	for _, theirs := range cluster.Status.Conditions {
		mirrored := conditionType("Cluster", theirs.Type)
		c.Condition(mirrored, theirs.Status, cmp.Or(theirs.Reason, defaultReason(mirrored, theirs.Status)), theirs.Message)
		if theirs.Status != sdk.True && unhealthy == nil {
			unhealthy = waitingFor("Cluster", "%s: %s", ref, cmp.Or(theirs.Message, theirs.Type+" is "+string(theirs.Status)))
		}
	}
	for _, exposed := range cfg.ExposedEndpoints {
		for _, endpoint := range cluster.Status.Endpoints {
			// Upstream's CRD for ManagedControlPlaneV2 has no field for them.
			if endpoint.Name == exposed.Name && cp.kind() != kindV2 {
				cp.Status.Endpoints = append(cp.Status.Endpoints, openmcp.Endpoint{Name: cmp.Or(exposed.RenameTo, exposed.Name), URL: endpoint.URL})
			}
		}
	}
	return cmp.Or(condition(c, synced, nil), unhealthy)
}
