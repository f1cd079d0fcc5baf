package engine_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/memory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

// Each file is a world as a release leaves it: a target and an object to a line.
// Clusters hold such objects for ever, so never edit one. A new format gets a
// file of its own, and must still read the others.
var stored = []string{"testdata/stored-v1.txt", "testdata/stored-v1-uid.txt"}

func everyMark() []abi.Write {
	return []abi.Write{
		want(a, "1"),
		want(b, "1", abi.Options{Retain: true, Background: true}),
		want(c, "1", once),
		want(lent, "1", never),
		wave(1, want(configMap("by-finalizer"), "1", holder("app", false))),
		wave(1, want(configMap("by-label"), "1", holder("app", true))),
		wave(2, want(on(edge, configMap("remote")), "1")),
		filled(values{"key": {Literal: []byte(`"value"`)}}),
	}
}

func TestWhatIsStoredKeepsItsFormat(t *testing.T) {
	f := setUp(t)
	f.put(lent, `{}`)
	f.having(everyMark()...)
	var got strings.Builder
	for _, o := range f.Objects() {
		kept := *o.Object
		kept.ResourceVersion, kept.CreationTimestamp = "", ""
		fmt.Fprintf(&got, "%s %s\n", o.Target, object.Encode(kept.Map()))
	}
	latest := stored[len(stored)-1]
	golden, err := os.ReadFile(latest)
	f.ok(err)
	f.equal(latest, got.String(), string(golden))
}

func TestWhatEachReleaseStoredIsSettledAndTornDown(t *testing.T) {
	for _, file := range stored {
		f := setUp(t)
		f.World = memory.New(start)
		golden, err := os.ReadFile(file)
		f.ok(err)
		for line := range strings.Lines(string(golden)) {
			name, document, _ := strings.Cut(line, " ")
			target, err := object.ParseTarget(name)
			f.ok(err)
			f.ok(f.Put(target, []byte(document)))
		}
		f.equal("writes after "+file, f.having(everyMark()...).writes, 0)
		f.delete(app)
		f.settles(engine.Deleted)
		f.holds("b=1 lent")
	}
}
