package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tenon/tenon/sdk"
)

const (
	providerLabel = "cluster.x-k8s.io/provider"
	releaseLabel  = "helm.toolkit.fluxcd.io/name"

	infrastructurePrefix = "infrastructure-"
)

type providerInterface struct {
	sdk.Meta `json:"metadata"`
	Spec     struct {
		ClusterGVKs          []gvk          `json:"clusterGVKs"`
		ClusterIdentities    []identityKind `json:"clusterIdentities"`
		ClusterIdentityKinds []string       `json:"clusterIdentityKinds"`
	} `json:"spec"`
}

type gvk struct {
	Group   string `json:"group"`
	Version string `json:"version"`
	Kind    string `json:"kind"`
}

type identityKind struct {
	gvk
	References []reference `json:"references"`
}

type reference struct {
	gvk
	NameFieldPath      string `json:"nameFieldPath"`
	NamespaceFieldPath string `json:"namespaceFieldPath"`
}

// installation is a Management or a Region, as far as it lists what is installed.
type installation struct {
	Status struct {
		Components map[string]struct {
			ExposedProviders []string `json:"exposedProviders"`
		} `json:"components"`
	} `json:"status"`
}

var (
	providerInterfaces = sdk.NewKind[providerInterface](apiVersion, "ProviderInterface")
	managements        = sdk.NewKind[installation](apiVersion, "Management")
	regionInstalls     = sdk.NewKind[installation](apiVersion, regions.Kind)
)

func (k gvk) apiVersion() string { return strings.TrimPrefix(k.Group+"/"+k.Version, "/") }

// acceptedKinds are the kinds of identity that the provider takes.
func (pi *providerInterface) acceptedKinds() []string {
	if len(pi.Spec.ClusterIdentities) == 0 {
		return pi.Spec.ClusterIdentityKinds
	}
	var kinds []string
	for _, identity := range pi.Spec.ClusterIdentities {
		kinds = append(kinds, identity.Kind)
	}
	return kinds
}

// catalog is the ProviderInterfaces of one cluster, sorted by name.
type catalog []*providerInterface

func catalogOn(c *sdk.Context, target sdk.Target) (catalog, error) {
	return providerInterfaces.List(c, sdk.Filter{Target: target})
}

// identity returns the first entry for a kind, or nil, and says so if a later one differs.
func (all catalog) identity(apiVersion, kind string) (first *identityKind, disagreement string) {
	var firstName string
	for _, pi := range all {
		for _, entry := range pi.Spec.ClusterIdentities {
			switch {
			case entry.apiVersion() != apiVersion || entry.Kind != kind:
			case first == nil:
				first, firstName = &entry, pi.Name
			case !maps.Equal(first.referenceSet(), entry.referenceSet()):
				return first, fmt.Sprintf("ProviderInterfaces %s and %s give %s different references; those of %[1]s are used", firstName, pi.Name, kind)
			}
		}
	}
	return first, ""
}

func (k identityKind) referenceSet() map[reference]bool {
	set := map[reference]bool{}
	for _, r := range k.References {
		set[r] = true
	}
	return set
}

// provider finds a provider's ProviderInterface: by its label, by the Helm
// release that installed it, or by its name. It returns nil if there is none.
func (all catalog) provider(c *sdk.Context, name, region string) (*providerInterface, error) {
	if pi := all.labelled(providerLabel, name); pi != nil {
		return pi, nil
	}
	owner, prefix := managements.Named("", singleton), ""
	if region != "" {
		owner, prefix = regionInstalls.Named("", region), region+"-"
	}
	installed, err := owner.Get(c)
	if err != nil {
		return nil, err
	}
	if installed != nil {
		components := installed.Status.Components
		for _, component := range slices.Sorted(maps.Keys(components)) {
			if pi := all.labelled(releaseLabel, prefix+component); pi != nil && slices.Contains(components[component].ExposedProviders, name) {
				return pi, nil
			}
		}
	}
	conventional := "cluster-api-provider-" + strings.TrimPrefix(name, infrastructurePrefix)
	return all.first(func(pi *providerInterface) bool { return pi.Name == conventional }), nil
}

func (all catalog) labelled(key, value string) *providerInterface {
	return all.first(func(pi *providerInterface) bool { return pi.Labels[key] == value })
}

func (all catalog) first(match func(*providerInterface) bool) *providerInterface {
	if i := slices.IndexFunc(all, match); i >= 0 {
		return all[i]
	}
	return nil
}
