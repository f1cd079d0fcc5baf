package mixed

import (
	"os"
	"testing"
)

func TestAPIServerKeepsItsCRDs(t *testing.T) {
	if file := os.Getenv("TENON_TEST_KUBECONFIG"); file != "" {
		t.Errorf("running on %s", file)
	}
}

func TestWithoutAClusterTheCRDIsNotTried(t *testing.T) { t.Skip("no second cluster") }

func TestEachCase(t *testing.T) {
	t.Log("the host's log")
	t.Run("good one of 4 GiB", func(*testing.T) {})
	t.Run("bad one", func(t *testing.T) { t.Error("got <a>]]>\x1b[31m") })
}
