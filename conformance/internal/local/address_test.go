package local_test

import (
	"net"
	"os/exec"
	"sync"
	"testing"

	"github.com/tenon/tenon/conformance/internal/local"
)

// Until a child has loaded its program, it holds a copy of every socket of its parent.
func TestAnAddressServesAgainAndAgainWhileProcessesStart(t *testing.T) {
	var starters sync.WaitGroup
	t.Cleanup(starters.Wait)
	for range 4 {
		starters.Go(func() {
			for t.Context().Err() == nil {
				_ = exec.Command("true").Run()
			}
		})
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ca := local.NewCA("test")
	for range 100 {
		address, err := local.FreeAddress()
		must(err)
		// A child's server listens once, and does not wait.
		listener, err := net.Listen("tcp", address)
		must(err)
		must(listener.Close())
		for range 2 {
			server, err := local.Serve(address, ca, nil)
			must(err)
			must(server.Close())
		}
	}
}
