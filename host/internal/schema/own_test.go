package schema

import (
	"testing"

	"github.com/tidwall/gjson"
)

func TestHostKindsAreClusterScoped(t *testing.T) {
	crds, err := HostCRDs("Plugin", "Policy")
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []string{"plugins.tenon.dev", "policies.tenon.dev"} {
		if name, scope := gjson.GetBytes(crds[i], "metadata.name").Str, gjson.GetBytes(crds[i], "spec.scope").Str; name != want || scope != "Cluster" {
			t.Errorf("want %s with scope Cluster, got %s with %s", want, name, scope)
		}
	}
}
