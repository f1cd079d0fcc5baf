// Package platformmesh is what the bootstrap, provider and managedprovider plugins share.
package platformmesh

import (
	"cmp"
	"fmt"
	"regexp"

	"github.com/tenon/tenon/sdk"
)

// APIVersion is that of Provider and ManagedProvider.
const APIVersion = "providers.platform-mesh.io/v1alpha1"

// Providers is the kind Provider.
var Providers = sdk.NewKind[Provider](APIVersion, "Provider")

// Provider asks for a workspace and a kubeconfig that administers it.
type Provider struct {
	sdk.Meta `json:"metadata,omitzero"`
	Spec     ProviderSpec `json:"spec,omitzero"`
	Status   struct {
		Status
		Observed
	} `json:"status,omitzero"`
}

// ProviderSpec is a Provider's spec.
type ProviderSpec struct {
	HostOverride string    `json:"hostOverride,omitzero"`
	Secret       SecretKey `json:"providerKubeconfigSecret,omitzero"`
}

// SecretName names a Secret.
type SecretName struct {
	Namespace string `json:"namespace,omitzero"`
	Name      string `json:"name,omitzero"`
}

// SecretKey names a key of a Secret.
type SecretKey struct {
	SecretName
	Key string `json:"key,omitzero"`
}

func (s SecretKey) String() string {
	return fmt.Sprintf("key %q of Secret %s/%s", s.Key, s.Namespace, s.Name)
}

// For fills in the defaults for the Provider or ManagedProvider of that name.
func (s SecretKey) For(owner string) SecretKey {
	s.Namespace = cmp.Or(s.Namespace, "default")
	s.Name = cmp.Or(s.Name, owner+"-provider-kubeconfig")
	s.Key = cmp.Or(s.Key, "kubeconfig")
	return s
}

// KCP is the configuration's way to reach kcp as its administrator.
type KCP struct {
	Secret sdk.KubeconfigSecret `json:"secret"`
	Server string               `json:"server"`
}

// In is the workspace at path.
func (k KCP) In(path string) sdk.Target {
	return sdk.Target{Secret: k.Secret, Server: k.Server, Path: path}
}

var dnsLabel = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`)

// CheckName says why a Provider's name cannot start the name of its workspace,
// which ends in a dash and the name of the Provider's logical cluster.
func CheckName(provider string, clusterNameLength int) error {
	if limit := 63 - 1 - clusterNameLength; len(provider) > limit || !dnsLabel.MatchString(provider) {
		return fmt.Errorf("a Provider named %q cannot have a workspace: use at most %d lower-case letters, digits and inner dashes", provider, limit)
	}
	return nil
}
