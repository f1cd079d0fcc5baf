package explain

import (
	"testing"

	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/lookup"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

func TestMarksMayNameAWorkspaceByPathOrByCluster(t *testing.T) {
	parent := lookup.Parent{
		Home:   abi.Target{Connection: "kcp", Path: "root:team"},
		Object: &object.Object{APIVersion: "example.com/v1", Kind: "App", Meta: object.Meta{Name: "a", Annotations: map[string]string{"kcp.io/cluster": "abc"}}},
	}
	for path, want := range map[string]bool{"root:team": true, "abc": true, "other": false} {
		owner := inventory.OwnerOf("app", parent.Object.Ref(abi.Target{Connection: "kcp", Path: path}))
		child := &object.Object{Meta: object.Meta{Annotations: map[string]string{inventory.OwnerKey: owner.Name}}}
		if _, ours := markOn(child, "app", parent); ours != want {
			t.Errorf("the mark %q is the parent's: %t, want %t", owner.Name, ours, want)
		}
	}
}

func TestAStatusWithAnErrorAndNoConditionsIsNotReady(t *testing.T) {
	problem := problemOf(&object.Object{Body: []byte(`{"status":{"error":"its source is missing"}}`)}, nil)
	if problem == nil || problem.Message != "its source is missing" {
		t.Errorf("want the status's error, got %v", problem)
	}
}
