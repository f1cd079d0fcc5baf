package rbac

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon/tenon/host/internal/plugin"
)

// YAML returns the plugin's ClusterRole and, if account has a name, a binding
// for that ServiceAccount. Comments say what the role does not show.
func YAML(m *plugin.Manifest, account types.NamespacedName) string {
	var b strings.Builder
	fmt.Fprintf(&b, "---\n# What Tenon needs on the hosting cluster to run plugin %s.\n", m.Name)
	for _, note := range notes(m) {
		fmt.Fprintf(&b, "# %s\n", note)
	}
	role := "tenon-plugin-" + m.Name
	fmt.Fprintf(&b, "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata:\n  name: %s\nrules:\n", role)
	for _, rule := range Rules(m) {
		fmt.Fprintf(&b, "- apiGroups: %s\n  resources: %s\n", quoted(rule.APIGroups), quoted(rule.Resources))
		if rule.ResourceNames != nil {
			fmt.Fprintf(&b, "  resourceNames: %s\n", quoted(rule.ResourceNames))
		}
		fmt.Fprintf(&b, "  verbs: %s\n", quoted(rule.Verbs))
	}
	if account.Name != "" {
		fmt.Fprintf(&b, binding, role, account.Namespace, account.Name)
	}
	return b.String()
}

const binding = `---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: %[1]s:%[2]s:%[3]s
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: %[1]s
subjects:
- kind: ServiceAccount
  namespace: %[2]q
  name: %[3]q
`

func quoted(items []string) string {
	var all []string
	for _, item := range items {
		all = append(all, strconv.Quote(item))
	}
	return "[" + strings.Join(all, ", ") + "]"
}

func notes(m *plugin.Manifest) (lines []string) {
	for _, parent := range m.Parents {
		if parent.Home != "" {
			lines = append(lines, fmt.Sprintf("If the configuration's %q puts each %s elsewhere, the credentials there need these rules.", parent.Home, parent.Kind))
		}
	}
	for _, g := range m.Grants {
		partial := func(pattern string) bool { return pattern != "*" && strings.Contains(pattern, "*") }
		if applies(g, hosting...) && (partial(g.Group) || slices.ContainsFunc(g.Kinds, partial)) {
			lines = append(lines, fmt.Sprintf(`RBAC has no patterns, so "*" stands for %s in %s: narrow it if you can.`,
				strings.Join(g.Kinds, ", "), cmp.Or(g.Group, "the core group")))
		}
	}
	for _, target := range []struct{ class, where string }{
		{"connection", "On a named connection"},
		{"secret", "On the cluster of a kubeconfig Secret"},
		{"kcp", "In a kcp workspace"},
	} {
		n := granted(m, target.class)
		if len(n.verbs) == 0 {
			continue
		}
		lines = append(lines, target.where+", the credentials need:")
		n.add(crdGroup, "customresourcedefinitions", watch...)
		if target.class == "kcp" {
			// The host looks a path up in the workspace above.
			n.add("tenancy.kcp.io", "workspaces", watch...)
		}
		for _, rule := range n.rules() {
			lines = append(lines, fmt.Sprintf("  %s in %s: %s",
				strings.Join(rule.Resources, ", "), cmp.Or(rule.APIGroups[0], "the core group"), strings.Join(rule.Verbs, ", ")))
		}
	}
	return lines
}
