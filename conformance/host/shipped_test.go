package host_test

import (
	"path/filepath"
	"testing"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/local"
)

// Only an API server knows all that a CRD must meet, such as the budget for its CEL.
func TestEveryShippedCRDIsAcceptedWithNoConfiguration(t *testing.T) {
	t.Parallel()
	shipped, err := filepath.Glob(local.Bin("plugins", "*.wasm"))
	if err != nil || len(shipped) == 0 {
		t.Fatal("no plugins are built: run make build", err)
	}
	c := harness.Own(t)
	host := c.StartHost(harness.HostOptions{Plugins: shipped})
	if failed := host.Metric("tenon_load_errors", `source="crds"`); failed > 0 {
		t.Fatalf("%v plugins could not install their CRDs", failed)
	}
	for _, file := range shipped {
		crds, err := kube.Parse(tenon(t, "plugin", "inspect", "--crds", file))
		harness.Check(t, err)
		for _, crd := range crds {
			c.WaitCondition(crd, "Established", "True")
		}
	}
}
