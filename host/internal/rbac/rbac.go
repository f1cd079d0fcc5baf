// Package rbac works out what a plugin needs of Kubernetes' RBAC.
package rbac

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/gobuffalo/flect"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/tenon/tenon/host/internal/plugin"
)

const crdGroup = "apiextensions.k8s.io"

// The host watches whatever it touches, and writes by apply and merge patch.
var (
	watch    = []string{"get", "list", "watch"}
	write    = []string{"create", "patch"}
	allVerbs = slices.Concat(watch, write, []string{"delete", "bind", "escalate"})
)

// hosting are the classes of target that can be the hosting cluster.
var hosting = []string{"parent", "host"}

type resource struct{ group, name string }

// needs collects verbs by resource.
type needs struct {
	verbs   map[resource][]string
	plurals map[plugin.GroupKind]string
	// crds are the names of the plugin's CRDs.
	crds []string
}

// Rules returns the least that the host needs on the hosting cluster to run the
// plugin. A home counts as that cluster, which it is unless configured otherwise.
func Rules(m *plugin.Manifest) []rbacv1.PolicyRule {
	n := granted(m, hosting...)
	n.add("", "namespaces", watch...)
	n.add("", "events", write...)
	// A kind that is not served yet is awaited by watching CRDs.
	n.add(crdGroup, "customresourcedefinitions", watch...)
	if len(n.crds) > 0 {
		n.add(crdGroup, "customresourcedefinitions", "create")
	}
	if readsKubeconfigs(m) {
		n.add("", "secrets", watch...)
	}
	for _, parent := range m.Parents {
		n.reconcile(parent)
	}

	rules := n.rules()
	if len(n.crds) > 0 && !n.covers(resource{crdGroup, "customresourcedefinitions"}, "patch") {
		rules = append(rules, rbacv1.PolicyRule{
			APIGroups: []string{crdGroup}, Resources: []string{"customresourcedefinitions"},
			ResourceNames: slices.Compact(slices.Sorted(slices.Values(n.crds))), Verbs: []string{"patch"},
		})
	}
	return rules
}

// granted returns what the grants on those classes of target need there.
func granted(m *plugin.Manifest, classes ...string) *needs {
	n := &needs{verbs: map[resource][]string{}, plurals: map[plugin.GroupKind]string{}}
	for _, crd := range m.CRDs {
		n.define(crd)
	}
	for _, grant := range m.Grants {
		if applies(grant, classes...) {
			n.grant(grant)
		}
	}
	n.administer(m, classes)
	return n
}

func applies(g plugin.Grant, classes ...string) bool {
	return slices.ContainsFunc(classes, func(class string) bool { return slices.Contains(g.Targets, class) })
}

func readsKubeconfigs(m *plugin.Manifest) bool {
	return slices.ContainsFunc(m.Grants, func(g plugin.Grant) bool { return applies(g, "secret", "kcp") }) ||
		slices.ContainsFunc(m.Parents, func(p plugin.Parent) bool { return p.Home != "" }) ||
		slices.ContainsFunc(m.CRDs, func(c plugin.CRD) bool { return c.Home != "" })
}

func (n *needs) add(group, name string, verbs ...string) {
	r := resource{group, name}
	n.verbs[r] = append(n.verbs[r], verbs...)
}

func (n *needs) define(crd plugin.CRD) {
	var d struct {
		Spec struct {
			Group string
			Names struct{ Kind, Plural string }
		}
	}
	_ = json.Unmarshal(crd.Object, &d) // checked with the manifest
	n.plurals[plugin.GroupKind{Group: d.Spec.Group, Kind: d.Spec.Names.Kind}] = d.Spec.Names.Plural
	n.crds = append(n.crds, d.Spec.Names.Plural+"."+d.Spec.Group)
}

func (n *needs) reconcile(parent plugin.Parent) {
	group := parent.APIVersion[:max(0, strings.Index(parent.APIVersion, "/"))]
	name := n.plural(group, parent.Kind)
	n.add(group, name, watch...)
	n.add(group, name, "patch")
	if parent.Status != plugin.StatusNone {
		n.add(group, name+"/status", "patch")
	}
}

func (n *needs) grant(g plugin.Grant) {
	group := g.Group
	if strings.Contains(group, "*") {
		group = "*"
	}
	for _, kind := range g.Kinds {
		name := n.plural(group, kind)
		n.add(group, name, watch...)
		if slices.Contains(g.Verbs, plugin.Write) {
			n.add(group, name, write...)
		}
		if slices.Contains(g.Verbs, plugin.Delete) {
			n.add(group, name, "delete")
		}
	}
}

// administer adds what tokens need, and what the API server asks of one who
// hands out rights that it may not hold.
func (n *needs) administer(m *plugin.Manifest, classes []string) {
	if m.Allows(plugin.Token, "", "ServiceAccount", classes...) {
		n.add("", "serviceaccounts/token", "create")
	}
	for _, need := range []struct{ kind, verb, resource string }{
		{"Role", "escalate", "roles"},
		{"ClusterRole", "escalate", "clusterroles"},
		{"RoleBinding", "bind", "roles"},
		{"RoleBinding", "bind", "clusterroles"},
		{"ClusterRoleBinding", "bind", "clusterroles"},
	} {
		if m.Allows(plugin.Write, rbacv1.GroupName, need.kind, classes...) {
			n.add(rbacv1.GroupName, need.resource, need.verb)
		}
	}
}

// plural is the plugin's own, or else the one that controller-gen would choose.
func (n *needs) plural(group, kind string) string {
	if strings.Contains(kind, "*") {
		return "*"
	}
	return cmp.Or(n.plurals[plugin.GroupKind{Group: group, Kind: kind}], flect.Pluralize(strings.ToLower(kind)))
}

// covers reports whether the verb is allowed on r, by name or by a wildcard.
func (n *needs) covers(r resource, verb string) bool {
	return slices.Contains(n.verbs[r], verb) || n.coveredByWildcard(r, verb)
}

func (n *needs) coveredByWildcard(r resource, verb string) bool {
	return slices.ContainsFunc([]resource{{"*", "*"}, {"*", r.name}, {r.group, "*"}}, func(wider resource) bool {
		return wider != r && slices.Contains(n.verbs[wider], verb)
	})
}

// rules puts the resources of a group that have the same verbs in one rule.
func (n *needs) rules() (rules []rbacv1.PolicyRule) {
	byName := func(a, b resource) int { return cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(a.name, b.name)) }
	for _, r := range slices.SortedFunc(maps.Keys(n.verbs), byName) {
		verbs := slices.DeleteFunc(slices.Clone(allVerbs), func(verb string) bool {
			return !slices.Contains(n.verbs[r], verb) || n.coveredByWildcard(r, verb)
		})
		alike := slices.IndexFunc(rules, func(rule rbacv1.PolicyRule) bool {
			return rule.APIGroups[0] == r.group && slices.Equal(rule.Verbs, verbs)
		})
		if alike >= 0 {
			rules[alike].Resources = append(rules[alike].Resources, r.name)
		} else if len(verbs) > 0 {
			rules = append(rules, rbacv1.PolicyRule{APIGroups: []string{r.group}, Resources: []string{r.name}, Verbs: verbs})
		}
	}
	return rules
}
