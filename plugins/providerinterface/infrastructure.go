package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tenon/tenon/sdk"
)

const (
	foundCondition   = "InfrastructureClusterFound"
	cleanupFinalizer = group + "/cleanup"
	clusterNameLabel = "cluster.x-k8s.io/cluster-name"
)

// clusterAPIVersions are tried in turn, since a cluster may serve either.
var clusterAPIVersions = []string{"cluster.x-k8s.io/v1beta2", "cluster.x-k8s.io/v1beta1"}

type cluster struct {
	Spec struct {
		// InfrastructureRef has an apiVersion in v1beta1, and only an apiGroup in v1beta2.
		InfrastructureRef struct{ APIVersion, APIGroup, Kind, Name string } `json:"infrastructureRef"`
	} `json:"spec"`
}

type definition struct {
	Spec struct {
		Versions []struct {
			Name    string `json:"name"`
			Storage bool   `json:"storage"`
		} `json:"versions"`
	} `json:"spec"`
}

var definitions = sdk.NewKind[definition]("apiextensions.k8s.io/v1", "CustomResourceDefinition")

// reportInfrastructure names the deployment's infrastructure cluster in a
// condition and, at deletion, lets it go once its Machines are gone.
func (s setting) reportInfrastructure(c *sdk.Context) error {
	if len(s.providers) == 1 && s.providers[0].name == internalProvider {
		return nil // an adopted cluster has none
	}
	if s.elsewhere != nil {
		c.Condition(foundCondition, sdk.Unknown, "RegionUnavailable", s.elsewhere.Error())
		return nil
	}
	found, err := s.referencedCluster(c)
	if found == nil && err == nil {
		found, err = s.labelledCluster(c)
	}
	switch {
	case err != nil:
		c.Condition(foundCondition, sdk.Unknown, sdk.ReasonOf(err), err.Error())
		return err
	case found == nil:
		c.Condition(foundCondition, sdk.False, "NotFound", "no Cluster refers to one, and no kind in clusterGVKs has one labelled "+releaseLabel+"="+s.Name)
		return nil
	}
	name := fmt.Sprintf("%s %s", found.APIVersion, found)
	c.Condition(foundCondition, sdk.True, "Succeeded", name)
	if !s.Deleting() {
		return nil
	}
	for _, version := range clusterAPIVersions {
		machines, err := sdk.Kind[sdk.Object]{APIVersion: version, Kind: "Machine"}.List(c, s.labelled(clusterNameLabel, found.Name))
		if err != nil {
			return err
		}
		if len(machines) > 0 {
			c.Condition(foundCondition, sdk.True, "Succeeded", fmt.Sprintf("%s, which still has %d Machine(s)", name, len(machines)))
			return nil
		}
	}
	found.RemoveFinalizers(c, cleanupFinalizer)
	return nil
}

// referencedCluster follows the infrastructureRef of the Cluster that has the deployment's name.
func (s setting) referencedCluster(c *sdk.Context) (*sdk.Ref[object], error) {
	for _, version := range clusterAPIVersions {
		owner, err := sdk.Kind[cluster]{APIVersion: version, Kind: "Cluster"}.Named(s.Namespace, s.Name).On(s.target).Get(c)
		if err != nil {
			return nil, err
		}
		if owner == nil || owner.Spec.InfrastructureRef.Name == "" {
			continue
		}
		to := owner.Spec.InfrastructureRef
		if to.APIVersion == "" {
			if to.APIVersion, err = s.versionOf(c, to.APIGroup, to.Kind); err != nil || to.APIVersion == "" {
				return nil, err
			}
		}
		ref := objectNamed(to.APIVersion, to.Kind, s.Namespace, to.Name).On(s.target)
		found, err := read(c, ref)
		if found == nil || found.Namespace != s.Namespace {
			return nil, err
		}
		return &ref, nil
	}
	return nil, nil
}

// versionOf finds an apiVersion for a kind in clusterGVKs, or else in its CRD.
func (s setting) versionOf(c *sdk.Context, group, kind string) (string, error) {
	kinds := s.clusterKinds()
	if i := slices.IndexFunc(kinds, func(k gvk) bool { return k.Group == group && k.Kind == kind }); i >= 0 {
		return kinds[i].apiVersion(), nil
	}
	// Cluster API's contract fixes the CRD's name, and these kinds end in "Cluster".
	crd, err := definitions.Named("", strings.ToLower(kind)+"s."+group).On(s.target).Get(c)
	if crd == nil {
		return "", err
	}
	for _, version := range crd.Spec.Versions {
		if version.Storage {
			return group + "/" + version.Name, nil
		}
	}
	return "", nil
}

// labelledCluster returns the first object of the providers' clusterGVKs that the deployment's release made.
func (s setting) labelledCluster(c *sdk.Context) (*sdk.Ref[object], error) {
	for _, k := range s.clusterKinds() {
		ref := objectNamed(k.apiVersion(), k.Kind, s.Namespace, "").On(s.target)
		if err := checkKind(ref); err != nil {
			return nil, err
		}
		found, err := sdk.Kind[sdk.Object]{APIVersion: ref.APIVersion, Kind: k.Kind}.List(c, s.labelled(releaseLabel, s.Name))
		if err != nil {
			return nil, err
		}
		if len(found) > 0 && found[0].Namespace == s.Namespace {
			ref.Name = found[0].Name
			return &ref, nil
		}
	}
	return nil, nil
}

func (s setting) clusterKinds() (kinds []gvk) {
	for _, p := range s.providers {
		if p.contract != nil {
			kinds = append(kinds, p.contract.Spec.ClusterGVKs...)
		}
	}
	return kinds
}

func (s setting) labelled(key, value string) sdk.Filter {
	return sdk.Filter{Target: s.target, Namespace: s.Namespace, Selectors: []sdk.Selector{{MatchLabels: map[string]string{key: value}}}}
}
