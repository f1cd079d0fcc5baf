package rbac

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/tenon/tenon/host/internal/plugin"
)

// lines spells the rules that the YAML has, a line for each resource.
func lines(t *testing.T, m *plugin.Manifest) (all []string) {
	var role rbacv1.ClusterRole
	if err := yaml.UnmarshalStrict([]byte(YAML(m, types.NamespacedName{})), &role); err != nil {
		t.Fatal(err)
	}
	for _, rule := range role.Rules {
		for _, name := range rule.Resources {
			all = append(all, fmt.Sprintf("%s/%s: %s", rule.APIGroups[0], name, strings.Join(slices.Concat(rule.Verbs, rule.ResourceNames), " ")))
		}
	}
	return slices.Sorted(slices.Values(all))
}

func TestAPluginGetsTheLeastThatItNeeds(t *testing.T) {
	always := []string{"/events: create patch", "/namespaces: get list watch", "apiextensions.k8s.io/customresourcedefinitions: get list watch"}
	if diff := cmp.Diff(always, lines(t, &plugin.Manifest{})); diff != "" {
		t.Error(diff)
	}
	for _, c := range []struct {
		name, manifest string
		want           []string
		note           string
	}{
		{
			name: "its own kind, by its own plural",
			manifest: `{parents: [{apiVersion: a.io/v1, kind: Mouse, status: host}],
  crds: [{object: {spec: {group: a.io, names: {kind: Mouse, plural: mouses}}}}]}`,
			want: []string{
				"a.io/mouses/status: patch", "a.io/mouses: get list watch patch",
				"apiextensions.k8s.io/customresourcedefinitions: get list watch create",
				"apiextensions.k8s.io/customresourcedefinitions: patch mouses.a.io",
			},
		},
		{
			name:     "a parent with a home and no status",
			manifest: `parents: [{apiVersion: v1, kind: ConfigMap, status: none, home: remote}]`,
			want:     []string{"/configmaps: get list watch patch", "/secrets: get list watch"},
			note:     `"remote" puts each ConfigMap elsewhere`,
		},
		{
			name: "each verb",
			manifest: `grants:
- {verbs: [read], kinds: [Endpoints], targets: [parent]}
- {verbs: [write], group: networking.k8s.io, kinds: [Ingress], targets: [host]}
- {verbs: [delete], group: networking.k8s.io, kinds: [NetworkPolicy], targets: [parent]}
- {verbs: [token], kinds: [ServiceAccount], targets: [parent]}`,
			want: []string{
				"/endpoints: get list watch", "/serviceaccounts/token: create", "/serviceaccounts: get list watch",
				"networking.k8s.io/ingresses: get list watch create patch", "networking.k8s.io/networkpolicies: get list watch delete",
			},
		},
		{
			name:     "writing roles and bindings",
			manifest: `grants: [{verbs: [write], group: rbac.authorization.k8s.io, kinds: [Role, RoleBinding], targets: [parent]}]`,
			want: []string{
				"rbac.authorization.k8s.io/clusterroles: bind", "rbac.authorization.k8s.io/rolebindings: get list watch create patch",
				"rbac.authorization.k8s.io/roles: get list watch create patch bind escalate",
			},
		},
		{
			name:     "another target needs only its kubeconfig here",
			manifest: `grants: [{verbs: [write, token], kinds: [ServiceAccount], targets: [kcp]}]`,
			want:     []string{"/secrets: get list watch"},
			note:     "In a kcp workspace, the credentials need:\n#   serviceaccounts in the core group: get, list, watch, create, patch\n#   serviceaccounts/token in the core group: create",
		},
		{
			name: "a pattern widens, and absorbs what it covers",
			manifest: `grants:
- {verbs: [read], group: a.io, kinds: ["*Set"], targets: [parent]}
- {verbs: [read, delete], group: a.io, kinds: [Gateway], targets: [parent]}`,
			want: []string{"a.io/*: get list watch", "a.io/gateways: delete"},
			note: `"*" stands for *Set in a.io`,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			var m plugin.Manifest
			text, err := yaml.YAMLToJSON([]byte(c.manifest))
			if err != nil || json.Unmarshal(text, &m) != nil {
				t.Fatalf("the manifest is unusable: %v", err)
			}
			got := slices.DeleteFunc(lines(t, &m), func(line string) bool { return slices.Contains(always, line) })
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Error(diff)
			}
			if text := YAML(&m, types.NamespacedName{}); !strings.Contains(text, c.note) {
				t.Errorf("no comment says %q:\n%s", c.note, text)
			}
		})
	}
}
