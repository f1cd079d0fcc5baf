package main

import (
	"strings"

	"github.com/tenon/tenon/plugins/internal/openmcp"
	"github.com/tenon/tenon/sdk"
)

// maxLabel is the longest label value, and the longest condition type.
const maxLabel = 63

func (cp *controlPlane) kind() sdk.Kind[controlPlane] {
	return sdk.Kind[controlPlane]{APIVersion: cp.APIVersion, Kind: cp.Kind}
}

// holdFor declares finalizers on the control plane. The host removes them after its teardown.
func (cp *controlPlane) holdFor(c *sdk.Context, finalizers ...string) {
	cp.kind().Named(cp.Namespace, cp.Name).Apply(c, controlPlane{Meta: sdk.Meta{Finalizers: finalizers}}, sdk.CreateNever)
}

func (cp *controlPlane) namespace() sdk.Ref[sdk.Object] {
	return sdk.Namespaces.Named("", "mcp--"+openmcp.UUID(cp.Namespace, cp.Name)).On(platform)
}

func (cp *controlPlane) clusterRequest(name string) sdk.Ref[openmcp.ClusterRequest] {
	return openmcp.ClusterRequests.Named(cp.namespace().Name, name).On(platform)
}

func (cp *controlPlane) labels() map[string]string {
	return map[string]string{core + "mcp-name": cp.Name, core + "mcp-namespace": cp.Namespace, "openmcp.cloud/managed-by": "ManagedControlPlane"}
}

// conditionType makes a valid type for one of a family, such as Cluster.Healthy.
func conditionType(family, member string) string {
	return openmcp.Shorten(family+"."+strings.ReplaceAll(member, "/", "."), maxLabel)
}

func defaultReason(conditionType string, status sdk.ConditionStatus) string {
	return strings.NewReplacer(".", "_", "-", "_").Replace(conditionType) + "_" + string(status)
}
