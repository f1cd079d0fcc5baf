package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tenon/tenon/plugins/internal/openmcp"
	"github.com/tenon/tenon/sdk"
)

type candidate = sdk.Candidate[cluster]

// place picks among the Shared Clusters with room and a new one. Policy's score
// comes first; on a tie an existing Cluster wins, by the configured strategy.
func place(c *sdk.Context, cfg config, r *request) error {
	m, err := cfg.mapping(r)
	if err != nil {
		return err
	}
	existing, err := vacancies(c, cfg, m, r)
	if err != nil {
		return err
	}
	var objections []string
	existing = slices.DeleteFunc(existing, func(e candidate) bool {
		objections = append(objections, e.Denied...)
		return len(e.Denied) > 0
	})
	slices.SortStableFunc(existing, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.Score, a.Score), cfg.prefer(a, b, c.Seed))
	})

	fresh, verdict, err := propose(c, m, r)
	possible := err == nil && len(verdict.Denied) == 0
	switch {
	case len(existing) > 0 && (!possible || existing[0].Score >= verdict.Score):
		grant(c, cfg, r, existing[0].Object)
	case possible:
		create(c, r, fresh)
	case err != nil && len(objections) == 0:
		return err
	default:
		objections = append(objections, verdict.Denied...)
		slices.Sort(objections)
		if err != nil {
			objections = append(objections, "and none can be created: "+err.Error())
		}
		return sdk.Because("Denied", fmt.Errorf("policy allows no Cluster: %s", strings.Join(slices.Compact(objections), "; ")))
	}
	return nil
}

func vacancies(c *sdk.Context, cfg config, m mapping, r *request) ([]candidate, error) {
	if !m.Template.Spec.Shared() {
		return nil, nil
	}
	filter := sdk.Filter{
		Selectors: []sdk.Selector{cfg.Selectors.Clusters, m.Selector},
		Fields:    map[string]string{"spec.purposes": r.Spec.Purpose, "spec.tenancy": "Shared"},
	}
	if cfg.Scope == "Namespaced" {
		filter.Namespace = m.namespace(r)
	}
	if m.TenancyCount > 0 {
		filter.Vacancy = sdk.Vacancy{Prefix: openmcp.ClaimPrefix, Limit: m.TenancyCount}
	}
	candidates, err := clusters.Candidates(c, openmcp.ClaimPrefix, filter)
	return slices.DeleteFunc(candidates, func(e candidate) bool { return e.Object.Deleting() }), err
}

// prefer orders two Clusters that arrive sorted by namespace and name.
func (cfg config) prefer(a, b candidate, seed string) int {
	switch cfg.Strategy {
	case "Balanced":
		return cmp.Compare(a.Holders, b.Holders)
	case "Random":
		return cmp.Compare(openmcp.Hash(seed, a.Object.Namespace, a.Object.Name), openmcp.Hash(seed, b.Object.Namespace, b.Object.Name))
	}
	return 0
}

// propose finds a free name for a new Cluster and asks policy about it.
func propose(c *sdk.Context, m mapping, r *request) (cluster, candidate, error) {
	const attempts = 32
	for attempt := range attempts {
		name, fixed, err := m.name(r, c.Seed, attempt)
		if err != nil {
			return cluster{}, candidate{}, err
		}
		ref := clusters.Named(m.namespace(r), name)
		taken, err := ref.Get(c)
		if err != nil {
			return cluster{}, candidate{}, err
		}
		if taken == nil {
			fresh := m.instantiate(r, name)
			verdict, err := ref.Propose(c, fresh)
			return fresh, verdict, err
		}
		if openmcp.Adopts(r.Meta) && !taken.Deleting() && !taken.Spec.Shared() && !slices.ContainsFunc(taken.Finalizers, isClaim) {
			verdict, err := ref.Propose(c, *taken)
			return *taken, verdict, err
		}
		// A reused request name leads to the Cluster that its earlier namesake
		// made, now full or on its way out. Anything else is someone else's.
		outgrown := taken.Spec.Shared() && m.Template.Spec.Shared() && slices.Contains(taken.Spec.Purposes, r.Spec.Purpose)
		if !taken.Deleting() && (fixed || !outgrown) {
			return cluster{}, candidate{}, sdk.Because("ClusterConflict",
				fmt.Errorf("%s exists and is not for this request: delete it, or change the template's name", ref))
		}
	}
	return cluster{}, candidate{}, sdk.Because("ClusterConflict", fmt.Errorf("the first %d names for a new Cluster are taken", attempts))
}

func isClaim(finalizer string) bool { return strings.HasPrefix(finalizer, openmcp.ClaimPrefix) }

// name is the name to try for a new Cluster, and whether the template fixes it.
func (m mapping) name(r *request, seed string, attempt int) (name string, fixed bool, err error) {
	const maxPrefix = 55
	template := m.Template.Metadata
	prefix := cmp.Or(template.GenerateName, r.Spec.Purpose+"-")
	if m.Template.Spec.Shared() && m.TenancyCount == 0 && template.GenerateName == "" {
		name = cmp.Or(template.Name, r.Spec.Purpose)
		if attempt == 0 {
			return name, true, nil
		}
		prefix = name + "-"
	}
	if len(prefix) > maxPrefix {
		return "", false, sdk.Because("ConfigurationProblem", fmt.Errorf("the name prefix %q is over %d characters", prefix, maxPrefix))
	}
	parts := []string{r.Namespace, r.Name}
	if r.Labels[randomizeName] == "true" {
		parts = []string{seed}
	}
	if attempt > 0 {
		parts = append(parts, strconv.Itoa(attempt))
	}
	return prefix + openmcp.Hash(parts...), false, nil
}
