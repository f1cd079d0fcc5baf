// Package openmcp holds what the openMCP plugins share: the cluster API's
// types and its naming rules.
package openmcp

import (
	"crypto/sha3"
	"encoding/base32"
	"encoding/json"
	"strings"

	"github.com/tenon/tenon/sdk"
)

// The kinds of clusters.openmcp.cloud that several plugins use.
var (
	Clusters        = sdk.NewKind[Cluster]("clusters.openmcp.cloud/v1alpha1", "Cluster")
	ClusterRequests = sdk.NewKind[ClusterRequest]("clusters.openmcp.cloud/v1alpha1", "ClusterRequest")
)

// Names that the API fixes.
const (
	// ClaimPrefix starts the finalizer by which a request holds a Cluster.
	ClaimPrefix = "request.clusters.openmcp.cloud/"
	// MetadataPrefix starts the labels and annotations that pass from a request to its Cluster.
	MetadataPrefix = "metadata.open-control-plane.io/"

	Pending = "Pending"
	Granted = "Granted"
)

// Cluster is a cluster that a provider runs.
type Cluster struct {
	sdk.Meta `json:"metadata,omitzero"`
	Spec     ClusterSpec   `json:"spec,omitzero"`
	Status   ClusterStatus `json:"status,omitzero"`
}

// ClusterSpec is what a Cluster is to be.
type ClusterSpec struct {
	Profile          string          `json:"profile"`
	Tenancy          string          `json:"tenancy"`
	Purposes         []string        `json:"purposes,omitempty"`
	Kubernetes       json.RawMessage `json:"kubernetes,omitzero"`
	ClusterConfigs   json.RawMessage `json:"clusterConfigs,omitzero"`
	ClusterConfigRef json.RawMessage `json:"clusterConfigRef,omitzero"`
}

// Shared reports whether the Cluster takes more than one tenant.
func (s ClusterSpec) Shared() bool { return s.Tenancy == "Shared" }

// ClusterStatus is what a Cluster's provider reports.
type ClusterStatus struct {
	Conditions sdk.Conditions `json:"conditions"`
	Endpoints  []Endpoint     `json:"endpoints"`
}

// Endpoint is a URL that a Cluster serves.
type Endpoint struct {
	Name string `json:"name"`
	URL  string `json:"url"`
}

// ClusterRequest asks for a Cluster with a purpose.
type ClusterRequest struct {
	sdk.Meta `json:"metadata,omitzero"`
	Spec     struct {
		Purpose                string `json:"purpose"`
		WaitForClusterDeletion *bool  `json:"waitForClusterDeletion,omitzero"`
	} `json:"spec"`
	Status struct {
		Phase      string         `json:"phase,omitzero"`
		Cluster    Reference      `json:"cluster,omitzero"`
		Conditions sdk.Conditions `json:"conditions,omitzero"`
	} `json:"status,omitzero"`
}

// Reference names a namespaced object.
type Reference struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
}

// Operate follows the annotation openmcp.cloud/operation: it returns sdk.Skip
// for "ignore", and removes "reconcile", whose arrival caused this pass.
func Operate[T any](c *sdk.Context, kind sdk.Kind[T], parent sdk.Meta) error {
	const operation = "openmcp.cloud/operation"
	switch parent.Annotations[operation] {
	case "ignore":
		return sdk.Skip
	case "reconcile":
		kind.Named(parent.Namespace, parent.Name).RemoveAnnotations(c, operation)
	}
	return nil
}

// Hash is openMCP's short hash: 8 characters for the parts joined by "/".
func Hash(parts ...string) string {
	sum := sha3.SumSHAKE128([]byte(strings.Join(parts, "/")), 5)
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum))
}

// Adopts reports whether a parent has been told to take over what exists.
func Adopts(parent sdk.Meta) bool {
	value, set := parent.Annotations["tenon.dev/adopt"]
	return set && !strings.EqualFold(value, "false")
}
