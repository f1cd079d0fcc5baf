package main

import (
	"fmt"

	"github.com/tenon/tenon/sdk"
)

type region struct {
	sdk.Meta `json:"metadata"`
	Spec     struct {
		KubeConfig        struct{ Name, Key string }       `json:"kubeConfig"`
		ClusterDeployment struct{ Namespace, Name string } `json:"clusterDeployment"`
	} `json:"spec"`
}

var regions = sdk.NewKind[region](apiVersion, "Region")

// targetOf returns a Region's cluster or, without a name, the management cluster.
func targetOf(c *sdk.Context, system, name string) (sdk.Target, error) {
	if name == "" {
		return sdk.Target{}, nil
	}
	r, err := regions.Named("", name).Get(c)
	switch {
	case err != nil:
		return sdk.Target{}, err
	case r == nil:
		return sdk.Target{}, sdk.Wait("Region %s does not exist", name)
	case r.Deleting():
		return sdk.Target{}, sdk.Wait("Region %s is being deleted", name)
	}
	target := sdk.Target{Anchor: sdk.Anchor{APIVersion: apiVersion, Kind: regions.Kind, Name: name, UID: r.UID}}
	switch given, deployed := r.Spec.KubeConfig, r.Spec.ClusterDeployment; {
	case given.Name != "":
		target.Secret = sdk.KubeconfigSecret{Namespace: system, Name: given.Name, Key: given.Key}
	case deployed.Name != "" && deployed.Namespace != "":
		target.Secret = sdk.KubeconfigSecret{Namespace: deployed.Namespace, Name: deployed.Name + "-kubeconfig", Key: "value"}
	default:
		return sdk.Target{}, fmt.Errorf("%s names neither a kubeConfig nor a clusterDeployment", regions.Named("", name))
	}
	return target, nil
}
