package engine_test

import (
	"context"
	"strings"
	"testing"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/sandbox"
	"github.com/tenon/tenon/sdk/abi"
)

// canned is a guest that returns these bytes.
type canned []byte

func (c canned) Call(context.Context, []byte, func([]byte) ([]byte, error)) (sandbox.Output, error) {
	return sandbox.Output{Result: c}, nil
}

func TestABadResultIsRefusedWithItsCause(t *testing.T) {
	list := func(field, item string, n int) string {
		return `{"outcome":"complete","` + field + `":[` + strings.Repeat(item+",", n-1) + item + `]}`
	}
	for said, result := range map[string]string{
		"is not valid":            ``,
		`the outcome ""`:          `{}`,
		`"write"`:                 `{"outcome":"complete","write":[]}`,
		"duplicate":               `{"outcome":"failed","outcome":"complete"}`,
		"status is not an object": `{"outcome":"complete","status":[]}`,
		"depth":                   `{"outcome":"complete","status":` + strings.Repeat("[", 20_000),
		`has the status "yes"`:    list("conditions", `{"type":"A","status":"yes"}`, 1),
		`"A" twice`:               list("conditions", `{"type":"A","status":"True"}`, 2),
		"the limit is 256":        list("conditions", `{}`, 257),
		"the limit is 20000":      list("keep", `{}`, 2*inventory.MaxEntries+1),
	} {
		f := setUp(t).having(want(a, "1"))
		f.Plugin.Guest = canned(result)
		f.equal("trapped", f.settles(engine.Failed, "PluginFailed", said).Trapped, true)
		f.holds("a=1")
	}
}

// Whatever decodes is also run: no result may crash the host, or harm what the plugin did not read.
func FuzzDecodeResult(f *testing.F) {
	f.Add([]byte(`{"outcome":"waiting","reason":"R","message":"m","status":{"n":9007199254740993},"runAt":"2026-01-01T00:00:00Z"}`))
	f.Add(object.Encode(abi.Result{
		Outcome: abi.Complete, Keep: []abi.Ref{a}, Retain: []abi.Ref{on(edge, a)},
		Remove: []abi.Removal{{Ref: app, Labels: []string{"l"}}}, Conditions: []abi.Condition{{Type: "A", Status: "True"}},
		Writes: []abi.Write{
			want(b, "1", holder("app", true)), wave(1, want(pool("p"), "1", once)), want(app, "1", never),
			filled(values{"a": {Random: 8}, "b": {Map: values{"c": {Base64: new(from("k", "x"))}}}}),
		},
	}))
	f.Add(object.Encode(abi.Result{Outcome: abi.Complete, Delete: []abi.Ref{c}}))
	f.Fuzz(func(t *testing.T, raw []byte) {
		if _, err := engine.DecodeResult(raw); err != nil {
			return
		}
		f := setUp(t).having(want(a, "1"))
		f.put(c, `{}`)
		f.Plugin.Guest = canned(raw)
		f.pass(app)
		f.record(app)
		f.equal("someone else's object is there", f.live(c) != nil, true)
	})
}
