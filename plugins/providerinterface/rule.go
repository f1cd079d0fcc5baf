package main

import (
	"fmt"
	"slices"

	"github.com/tenon/tenon/sdk"
)

type rule struct {
	TargetNamespaces struct {
		List []string `json:"list,omitzero"`
		byLabel
	} `json:"targetNamespaces,omitzero"`
	Resources   []resourceRule `json:"resources,omitzero"`
	Credentials []string       `json:"credentials,omitzero"`

	ClusterAuditPolicies   []string `json:"clusterAuditPolicies,omitzero"`
	ClusterAuthentications []string `json:"clusterAuthentications,omitzero"`
	ClusterTemplateChains  []string `json:"clusterTemplateChains,omitzero"`
	DataSources            []string `json:"dataSources,omitzero"`
	ServiceTemplateChains  []string `json:"serviceTemplateChains,omitzero"`
}

type resourceRule struct {
	APIGroup string   `json:"apiGroup,omitzero"`
	Kind     string   `json:"kind"`
	Names    []string `json:"names,omitzero"`
	byLabel
}

type byLabel struct {
	Selector       *sdk.Selector `json:"selector,omitzero"`
	StringSelector string        `json:"stringSelector,omitzero"`
}

// resources returns what a rule hands out. The deprecated lists count only without resources.
func (r rule) resources() []resourceRule {
	if len(r.Resources) > 0 {
		return r.Resources
	}
	return slices.DeleteFunc([]resourceRule{
		{Kind: credentials.Kind, Names: r.Credentials},
		{Kind: "ClusterAuditPolicy", Names: r.ClusterAuditPolicies},
		{Kind: "ClusterAuthentication", Names: r.ClusterAuthentications},
		{Kind: "ClusterTemplateChain", Names: r.ClusterTemplateChains},
		{Kind: "DataSource", Names: r.DataSources},
		{Kind: "ServiceTemplateChain", Names: r.ServiceTemplateChains},
	}, func(resource resourceRule) bool { return len(resource.Names) == 0 })
}

func (r resourceRule) isCredentials() bool {
	return r.Kind == credentials.Kind && (r.APIGroup == "" || r.APIGroup == group)
}

func (s byLabel) filter(namespace string) sdk.Filter {
	filter := sdk.Filter{Namespace: namespace, Labels: s.StringSelector}
	if s.Selector != nil {
		filter.Selectors = []sdk.Selector{*s.Selector}
	}
	return filter
}

// malformed tells a selector that is at fault from a read that failed.
func malformed(err error) bool { return err != nil && sdk.ReasonOf(err) == "Invalid" }

// selects reports whether one object is among those picked by names or else by labels.
func selects[T any](c *sdk.Context, kind sdk.Kind[T], names []string, labels byLabel, namespace, name string) (bool, error) {
	if len(names) > 0 {
		return slices.Contains(names, name), nil
	}
	filter := labels.filter(namespace)
	filter.Fields = map[string]string{"metadata.name": name}
	found, err := kind.List(c, filter)
	if malformed(err) {
		return false, nil
	}
	return len(found) > 0, err
}

// grants reports whether the rule gives a namespace the system's Credential of that name.
func (r rule) grants(c *sdk.Context, system, namespace, name string) (bool, error) {
	for _, resource := range r.resources() {
		if !resource.isCredentials() {
			continue
		}
		selected, err := selects(c, credentials, resource.Names, resource.byLabel, system, name)
		if err != nil {
			return false, err
		}
		if selected {
			return selects(c, sdk.Namespaces, r.TargetNamespaces.List, r.TargetNamespaces.byLabel, "", namespace)
		}
	}
	return false, nil
}

// checkGrant passes a Credential only if it is what a rule would put in its
// namespace. It trusts no label or annotation, since a tenant can write those.
func checkGrant(c *sdk.Context, system string, cred *credential) error {
	access, err := accessManagements.Named("", singleton).Get(c)
	if err != nil {
		return err
	}
	ref := credentials.Named(system, cred.Name)
	source, err := ref.Get(c)
	if err != nil {
		return err
	}
	granted := false
	if access != nil && !access.Deleting() && source != nil && !source.Deleting() {
		for _, r := range access.Spec.AccessRules {
			if granted, err = r.grants(c, system, cred.Namespace, cred.Name); err != nil {
				return err
			} else if granted {
				break
			}
		}
	}
	if !granted {
		return unwanted{sdk.Because("Denied", fmt.Errorf("no access rule grants %s to namespace %s, so nothing is copied", ref, cred.Namespace))}
	}
	// After an edit of the source, this holds the copies until the AccessManagement has caught up.
	if want := source.Spec.distributedTo(cred.Namespace); cred.Spec.IdentityRef != want.IdentityRef || cred.Spec.Region != want.Region {
		return sdk.Wait("its identityRef or region is not that of %s, which is what the access rule grants", ref)
	}
	return nil
}

func (s credentialSpec) distributedTo(namespace string) credentialSpec {
	if s.IdentityRef.Namespace != "" {
		s.IdentityRef.Namespace = namespace
	}
	return s
}
