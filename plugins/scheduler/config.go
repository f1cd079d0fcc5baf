package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/tenon/tenon/plugins/internal/openmcp"
	"github.com/tenon/tenon/sdk"
)

type config struct {
	Scope     string `json:"scope"`
	Strategy  string `json:"strategy"`
	Selectors struct {
		Requests sdk.Selector `json:"requests"`
		Clusters sdk.Selector `json:"clusters"`
	} `json:"selectors"`
	PurposeMappings map[string]mapping `json:"purposeMappings"`
}

type mapping struct {
	Template struct {
		Metadata struct {
			sdk.Meta
			GenerateName string `json:"generateName"`
		} `json:"metadata"`
		Spec openmcp.ClusterSpec `json:"spec"`
	} `json:"template"`
	Selector     sdk.Selector `json:"selector"`
	TenancyCount int          `json:"tenancyCount"`
}

func (cfg config) mapping(r *request) (mapping, error) {
	m, ok := cfg.PurposeMappings[r.Spec.Purpose]
	if !ok {
		return m, sdk.Because("ConfigurationProblem",
			fmt.Errorf("no mapping for the purpose %q: add it to scheduler.purposeMappings in the host's configuration", r.Spec.Purpose))
	}
	return m, nil
}

func (m mapping) namespace(r *request) string {
	return cmp.Or(m.Template.Metadata.Namespace, r.Namespace)
}

// instantiate makes a Cluster from the template.
func (m mapping) instantiate(r *request, name string) cluster {
	fresh := cluster{Spec: m.Template.Spec, Meta: sdk.Meta{
		Name: name, Namespace: m.namespace(r),
		Labels: map[string]string{deleteWithoutRequests: "true"}, Annotations: map[string]string{},
	}}
	for _, from := range []sdk.Meta{m.Template.Metadata.Meta, propagated(r, &fresh)} {
		maps.Copy(fresh.Labels, from.Labels)
		maps.Copy(fresh.Annotations, from.Annotations)
	}
	if !slices.Contains(fresh.Spec.Purposes, r.Spec.Purpose) {
		fresh.Spec.Purposes = append(slices.Clone(fresh.Spec.Purposes), r.Spec.Purpose)
	}
	return fresh
}
