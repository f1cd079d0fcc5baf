package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/tenon/tenon/plugins/internal/platformmesh"
	"github.com/tenon/tenon/sdk"
)

type managedProvider struct {
	sdk.Meta `json:"metadata"`
	Spec     struct {
		PlatformMesh named        `json:"platformMeshRef"`
		Deployments  []deployment `json:"runtimeDeployments"`
		Provider     struct {
			Path string `json:"path"`
			Name string `json:"name"`
		} `json:"provider"`
		Secret          platformmesh.SecretKey `json:"providerKubeconfigSecret"`
		RuntimeSecret   string                 `json:"runtimeKubeconfigSecretName"`
		HostOverride    string                 `json:"providerHostOverride"`
		CleanupOnDelete bool                   `json:"cleanupOnDelete"`
	} `json:"spec"`
	Status platformmesh.Status `json:"status"`
}

type named struct {
	Name string `json:"name"`
}

// deployment has exactly one of its fields, as the schema has checked.
type deployment struct {
	Flux *fluxChart `json:"flux"`
	OCM  *ocmChart  `json:"ocm"`
}

type chart struct {
	Registry string          `json:"registry"`
	Version  string          `json:"version"`
	Values   json.RawMessage `json:"values"`
	Insecure bool            `json:"insecure"`
}

type fluxChart struct {
	chart
	Type  string `json:"type"`
	Chart string `json:"chart"`
}

type ocmChart struct {
	chart
	Name          string  `json:"name"`
	Component     string  `json:"component"`
	ResourceName  string  `json:"resourceName"`
	ReferencePath []named `json:"referencePath"`
}

const defaultResource = "chart"

func (m *managedProvider) providerName() string { return cmp.Or(m.Spec.Provider.Name, m.Name) }

func (m *managedProvider) providerPath() string {
	return cmp.Or(m.Spec.Provider.Path, "root:providers:system")
}

// kubeconfig is where the kubeconfig goes, both in kcp and in the runtime cluster.
func (m *managedProvider) kubeconfig() platformmesh.SecretKey {
	at := m.Spec.Secret
	at.Namespace = m.Namespace
	return at.For(m.Name)
}

func (m *managedProvider) remote() bool { return m.Spec.RuntimeSecret != "" }

const runtimeKey = "kubeconfig"

func (m *managedProvider) runtime() sdk.Target {
	if !m.remote() {
		return sdk.Target{}
	}
	return sdk.Target{Secret: sdk.KubeconfigSecret{Namespace: m.Namespace, Name: m.Spec.RuntimeSecret, Key: runtimeKey}}
}

// name is that of all the entry's objects.
func (d deployment) name() string {
	switch {
	case d.Flux != nil:
		return path.Base(d.Flux.Chart)
	case d.OCM.Name != "":
		return d.OCM.Name
	case d.OCM.ResourceName != "" && d.OCM.ResourceName != defaultResource:
		return d.OCM.ResourceName
	case len(d.OCM.ReferencePath) > 0:
		return d.OCM.ReferencePath[len(d.OCM.ReferencePath)-1].Name
	}
	return path.Base(d.OCM.Component)
}

var (
	objectName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`)
	ociTag     = regexp.MustCompile(`^\w[-.\w]{0,127}$`)
)

// validate refuses, before anything is written, what could only fail later.
func (m *managedProvider) validate() error {
	// kcp gives every logical cluster but root a name of 16 characters.
	clusterNameLength := 16
	if m.providerPath() == "root" {
		clusterNameLength = len("root")
	}
	if err := platformmesh.CheckName(m.providerName(), clusterNameLength); err != nil {
		return fmt.Errorf("spec.provider.name: %w", err)
	}
	first := map[string]int{}
	for i, d := range m.Spec.Deployments {
		if err := d.validate(); err != nil {
			return fmt.Errorf("spec.runtimeDeployments[%d]: %w", i, err)
		}
		if other, taken := first[d.name()]; taken {
			return fmt.Errorf("spec.runtimeDeployments[%d]: its objects would be named %q, as are those of entry %d: remove one, or set ocm.name", i, d.name(), other)
		}
		first[d.name()] = i
	}
	return nil
}

func (d deployment) validate() error {
	// Flux puts a HelmRelease's name in a label.
	if name := d.name(); len(name) > 63 || !objectName.MatchString(name) {
		return fmt.Errorf("its objects would be named %q: a name has at most 63 lower-case letters, digits and inner dashes and dots", name)
	}
	switch f := d.Flux; {
	case f == nil:
	case f.Type == "helm" && strings.HasPrefix(f.Registry, "oci://"):
		return fmt.Errorf("flux.registry %q is an OCI registry: set flux.type to oci", f.Registry)
	case f.Type == "oci" && !ociTag.MatchString(tagOf(f.Version)):
		return fmt.Errorf("flux.version %q is no OCI tag: give one version, such as 1.2.3", f.Version)
	}
	return nil
}

// location is a registry or an image without a scheme or outer slashes.
func location(address string) string {
	if _, rest, found := strings.Cut(address, "://"); found {
		address = rest
	}
	return strings.Trim(address, "/")
}

// tagOf spells a version as Helm does when it pushes a chart.
func tagOf(version string) string { return strings.ReplaceAll(version, "+", "_") }
