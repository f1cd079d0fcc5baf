package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tenon/tenon/sdk"
)

type accessManagement struct {
	sdk.Meta `json:"metadata"`
	Spec     struct {
		AccessRules []rule `json:"accessRules"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration int64            `json:"observedGeneration,omitzero"`
		Error              string           `json:"error,omitzero"`
		Current            []rule           `json:"current,omitempty"`
		Resources          []resourceStatus `json:"resources,omitempty"`
	} `json:"status"`
}

type resourceStatus struct {
	APIGroup string `json:"apiGroup,omitzero"`
	Kind     string `json:"kind"`
	Error    string `json:"error,omitzero"`
}

var (
	accessManagements = sdk.NewKind[accessManagement](apiVersion, "AccessManagement")
	namespaceName     = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)
)

// distribute gives each namespace the Credentials that the rules grant it. A
// rule's mistake is reported beside a complete result, so revoking goes on.
func distribute(c *sdk.Context, system string, access *accessManagement) error {
	status := &access.Status
	status.ObservedGeneration = access.Generation
	if access.Name != singleton {
		status.Error = "only the AccessManagement named " + singleton + " counts"
		return errors.New(status.Error)
	}
	c.Independent()

	d := distribution{system: system, declared: map[string]bool{}}
	for i, r := range access.Spec.AccessRules {
		if err := d.apply(c, fmt.Sprintf("accessRules[%d]", i), r); err != nil {
			status.Error = err.Error()
			return err
		}
	}
	const named = 10
	if more := len(d.mistakes) - named; more > 0 {
		d.mistakes = append(d.mistakes[:named], fmt.Sprintf("and %d more", more))
	}
	problem := c.Await(d.copies...)
	if mistakes := strings.Join(d.mistakes, "; "); mistakes != "" && problem != nil {
		problem = fmt.Errorf("%s; %s", mistakes, problem.Error())
	} else if mistakes != "" {
		problem = errors.New(mistakes)
	}

	if problem != nil {
		status.Error = problem.Error()
		c.Report(problem)
	} else {
		status.Error, status.Current = "", access.Spec.AccessRules
	}
	status.Resources = outcomes(access.Spec.AccessRules, status.Error)
	return nil
}

// distribution gathers what the rules ask for.
type distribution struct {
	system string
	// declared holds the Refs that an earlier rule asked for.
	declared map[string]bool
	copies   []sdk.Awaitable
	mistakes []string
}

// apply declares what one rule grants. Its error is a read that failed.
func (d *distribution) apply(c *sdk.Context, where string, r rule) error {
	var sources []*credential
	for _, resource := range r.resources() {
		if resource.isCredentials() {
			selected, err := d.sources(c, where, resource)
			if err != nil {
				return err
			}
			sources = append(sources, selected...)
		}
	}
	namespaces, err := d.namespaces(c, where, r)
	if err != nil {
		return err
	}
	managed := sdk.Meta{Labels: map[string]string{managedLabel: "true"}}
	for _, namespace := range namespaces {
		for _, source := range sources {
			if ref := credentials.Named(namespace, source.Name); namespace != d.system && d.first(ref) {
				// Recreate, since a source may come back with another region.
				ref = ref.Apply(c, credential{Meta: managed, Spec: source.Spec.distributedTo(namespace)}, sdk.Recreate)
				d.copies = append(d.copies, ref.Exists())
			}
		}
	}
	return nil
}

func (d *distribution) first(ref fmt.Stringer) bool {
	key := ref.String()
	seen := d.declared[key]
	d.declared[key] = true
	return !seen
}

func (d *distribution) sources(c *sdk.Context, where string, resource resourceRule) ([]*credential, error) {
	found, err := credentials.List(c, resource.filter(d.system))
	if malformed(err) {
		d.mistakes = append(d.mistakes, fmt.Sprintf("%s.resources: %v", where, err))
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	found = slices.DeleteFunc(found, func(source *credential) bool {
		return source.Deleting() || len(resource.Names) > 0 && !slices.Contains(resource.Names, source.Name)
	})
	for _, name := range resource.Names {
		if !slices.ContainsFunc(found, func(source *credential) bool { return source.Name == name }) {
			d.mistakes = append(d.mistakes, fmt.Sprintf("%s: %s does not exist", where, credentials.Named(d.system, name)))
		}
	}
	return found, nil
}

// namespaces returns a rule's targets, and declares the listed ones that are missing.
func (d *distribution) namespaces(c *sdk.Context, where string, r rule) (names []string, err error) {
	targets := r.TargetNamespaces
	if len(targets.List) == 0 {
		found, err := sdk.Namespaces.List(c, targets.filter(""))
		if malformed(err) {
			d.mistakes = append(d.mistakes, fmt.Sprintf("%s.targetNamespaces: %v", where, err))
			return nil, nil
		}
		for _, namespace := range found {
			if !namespace.Deleting() {
				names = append(names, namespace.Name)
			}
		}
		return names, err
	}
	for _, name := range targets.List {
		if !namespaceName.MatchString(name) {
			d.mistakes = append(d.mistakes, fmt.Sprintf("%s.targetNamespaces: no namespace can be named %q", where, name))
			continue
		}
		ref := sdk.Namespaces.Named("", name)
		namespace, err := ref.Get(c)
		switch {
		case err != nil:
			return nil, err
		case namespace == nil && d.first(ref):
			ref.Apply(c, sdk.Object{}, sdk.IfMissing)
		case namespace != nil && namespace.Deleting():
			continue
		}
		names = append(names, name)
	}
	return names, nil
}

// outcomes has an entry for each kind that the rules name.
func outcomes(rules []rule, credentialError string) (all []resourceStatus) {
	for _, r := range rules {
		for _, resource := range r.resources() {
			outcome := resourceStatus{resource.APIGroup, resource.Kind, "Tenon distributes only Credentials"}
			if resource.isCredentials() {
				outcome = resourceStatus{group, resource.Kind, credentialError}
			}
			if !slices.Contains(all, outcome) {
				all = append(all, outcome)
			}
		}
	}
	return all
}
