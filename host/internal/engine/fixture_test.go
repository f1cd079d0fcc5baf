package engine_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/inventory"
	"github.com/tenon/tenon/host/internal/memory"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/plugin"
	"github.com/tenon/tenon/host/internal/policy"
	"github.com/tenon/tenon/host/internal/sandbox"
	"github.com/tenon/tenon/sdk/abi"
)

const (
	finalizer    = "tenon.dev/demo"
	inventoryKey = inventory.Prefix + "demo"
	claimPrefix  = "claim.example.com/"
)

var (
	ctx     = context.Background()
	start   = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	home    = abi.Target{Host: true}
	edge    = abi.Target{Connection: "edge"}
	errDown = errors.New("connection refused")

	app = appRef("app")
)

func named(apiVersion, kind, name string) abi.Ref {
	return abi.Ref{APIVersion: apiVersion, Kind: kind, Namespace: "team", Name: name}
}

func appRef(name string) abi.Ref    { return named("example.com/v1", "App", name) }
func pool(name string) abi.Ref      { return named("example.com/v1", "Pool", name) }
func configMap(name string) abi.Ref { return named("v1", "ConfigMap", name) }
func secretRef(name string) abi.Ref { return named("v1", "Secret", name) }

func on(target abi.Target, ref abi.Ref) abi.Ref {
	ref.Target = target
	return ref
}

func in(namespace string, ref abi.Ref) abi.Ref {
	ref.Namespace = namespace
	return ref
}

// located spells a Ref as the world takes it.
func located(ref abi.Ref) abi.Ref {
	if ref.Target == (abi.Target{}) {
		ref.Target = home
	}
	return ref
}

// want declares an object whose data.k has that value.
func want(ref abi.Ref, value string, options ...abi.Options) abi.Write {
	w := abi.Write{Ref: ref, Object: fmt.Appendf(nil, `{"data":{"k":%q}}`, value)}
	if len(options) > 0 {
		w.Options = options[0]
	}
	return w
}

func wave(n int, w abi.Write) abi.Write {
	w.Wave = n
	return w
}

// guest is a plugin as a Go function. Its result is complete unless it says otherwise.
type guest func(*call)

type call struct {
	abi.Result
	request abi.Request
	parent  *object.Object
	answer  func([]byte) ([]byte, error)
	// heard is all that the host has sent.
	heard []byte
}

type stop struct{ error }

func (g guest) Call(_ context.Context, request []byte, answer func([]byte) ([]byte, error)) (output sandbox.Output, err error) {
	defer func() {
		if r := recover(); r != nil {
			err = r.(stop).error
		}
	}()
	c := &call{Result: abi.Result{Outcome: abi.Complete}, answer: answer, heard: request}
	c.must(json.Unmarshal(request, &c.request))
	c.parent, err = object.Decode(c.request.Parent)
	c.must(err)
	g(c)
	output.Result, err = json.Marshal(c.Result)
	return output, err
}

// must traps.
func (*call) must(err error) {
	if err != nil {
		panic(stop{err})
	}
}

func (c *call) ask(query abi.Query) (answer abi.Answer) {
	raw, err := c.answer(object.Encode(query))
	c.must(err)
	c.heard = slices.Concat(c.heard, raw)
	c.must(json.Unmarshal(raw, &answer))
	return answer
}

func (c *call) get(ref abi.Ref) abi.Answer { return c.ask(abi.Query{Get: &ref}) }

func (c *call) declare(writes ...abi.Write) { c.Writes = append(c.Writes, writes...) }

// await declares an object, and makes the result a waiting one unless it is ready.
func (c *call) await(w abi.Write) bool {
	c.declare(w)
	answer := c.ask(abi.Query{Check: &w})
	if why := answer.Error + answer.Pending + answer.Unready; why != "" {
		c.Outcome, c.Reason, c.Message = abi.Waiting, "Waiting", w.Ref.Name+": "+why
	}
	return c.Outcome == abi.Complete
}

// server stands in for API servers: the world in memory, behind a hook.
type server struct {
	*memory.World
	// hook sees each request first, and may redirect or fail it.
	hook func(verb string, ref *abi.Ref) error

	mu sync.Mutex
	// writes counts requests, those that change nothing too.
	writes int
}

func serve[T any](s *server, verb string, ref abi.Ref, do func(abi.Ref) (T, error)) (none T, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if verb != "read" {
		s.writes++
	}
	if s.hook != nil {
		if err := s.hook(verb, &ref); err != nil {
			return none, err
		}
	}
	return do(ref)
}

func (s *server) Namespaced(ctx context.Context, ref abi.Ref) (bool, error) {
	return serve(s, "read", ref, func(ref abi.Ref) (bool, error) { return s.World.Namespaced(ctx, ref) })
}

func (s *server) Get(ctx context.Context, ref abi.Ref) (*object.Object, error) {
	return serve(s, "read", ref, func(ref abi.Ref) (*object.Object, error) { return s.World.Get(ctx, ref) })
}

func (s *server) Confirm(ctx context.Context, ref abi.Ref) (*object.Object, error) {
	return s.Get(ctx, ref)
}

func (s *server) List(ctx context.Context, ref abi.Ref, filter *object.Filter) ([]*object.Object, error) {
	return serve(s, "read", ref, func(ref abi.Ref) ([]*object.Object, error) { return s.World.List(ctx, ref, filter) })
}

func (s *server) ConfirmList(ctx context.Context, ref abi.Ref, filter *object.Filter) ([]*object.Object, error) {
	return s.List(ctx, ref, filter)
}

func (s *server) Apply(ctx context.Context, ref abi.Ref, apply engine.Apply) (*object.Object, error) {
	return serve(s, "apply", ref, func(ref abi.Ref) (*object.Object, error) { return s.World.Apply(ctx, ref, apply) })
}

func (s *server) Patch(ctx context.Context, ref abi.Ref, manager string, patch []byte) (*object.Object, error) {
	return serve(s, "patch", ref, func(ref abi.Ref) (*object.Object, error) { return s.World.Patch(ctx, ref, manager, patch) })
}

func (s *server) Delete(ctx context.Context, ref abi.Ref, uid, version string) (*object.Object, error) {
	return serve(s, "delete", ref, func(ref abi.Ref) (*object.Object, error) { return s.World.Delete(ctx, ref, uid, version) })
}

// tester is what a *testing.T and a *rapid.T share.
type tester interface {
	Helper()
	Fatalf(string, ...any)
}

// fixture is a world with the parent app, and a plugin that may do anything but see Secrets' values.
type fixture struct {
	*server
	t tester
	engine.Input
}

var defaultPolicies = sync.OnceValues(func() (*policy.Set, error) { return policy.Compile(nil) })

func setUp(t tester) *fixture {
	f := &fixture{server: &server{World: memory.New(start)}, t: t}
	f.Define("example.com", "App", true)
	f.Define("example.com", "Pool", true)
	f.Home, f.Kind = home, plugin.Parent{APIVersion: app.APIVersion, Kind: app.Kind, Finalizer: finalizer, Status: plugin.StatusHost}
	f.Plugin = &engine.Plugin{Digest: "sha256:1", Manifest: plugin.Manifest{
		Name: "demo", Parents: []plugin.Parent{f.Kind}, Places: []plugin.GroupKind{{Group: "example.com", Kind: "Pool"}},
		Grants: []plugin.Grant{{
			Verbs: []plugin.Verb{plugin.Read, plugin.Write, plugin.Delete, plugin.Token},
			Group: "*", Kinds: []string{"*"}, Targets: []string{"parent", "connection", "secret"},
		}},
	}}
	var err error
	f.Policies, err = defaultPolicies()
	f.ok(err)
	f.put(app, `{}`)
	return f
}

func (f *fixture) ok(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatalf("%v", err)
	}
}

func (f *fixture) equal(what string, got, want any) {
	f.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		f.t.Fatalf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func (f *fixture) runs(g guest) { f.Plugin.Guest = g }

func (f *fixture) declares(writes ...abi.Write) { f.runs(func(c *call) { c.declare(writes...) }) }

// rules puts the rules of one decision point beside the defaults.
func (f *fixture) rules(point, rules string) {
	f.t.Helper()
	var err error
	f.Policies, err = policy.Compile(policy.Files{"rules.rego": []byte("package tenon." + point + "\n" + rules)})
	f.ok(err)
}

// fails makes the requests fail that match.
func (f *fixture) fails(err error, match func(verb string, ref abi.Ref) bool) {
	f.hook = func(verb string, ref *abi.Ref) error {
		if match(verb, *ref) {
			return err
		}
		return nil
	}
}

// before does something once, just before the first request with that verb.
func (f *fixture) before(verb string, do func()) {
	once := sync.OnceFunc(do)
	f.hook = func(sent string, _ *abi.Ref) error {
		if sent == verb {
			once()
		}
		return nil
	}
}

func (f *fixture) cutOff(connection abi.Target) {
	f.fails(errDown, func(_ string, ref abi.Ref) bool { return ref.Target.Connection == connection.Connection })
}

// put creates or merge-patches an object, as a user would.
func (f *fixture) put(ref abi.Ref, fields string) {
	f.t.Helper()
	o, err := object.Map([]byte(fields))
	f.ok(err)
	metadata, _ := o["metadata"].(map[string]any)
	if metadata == nil {
		metadata = map[string]any{}
	}
	metadata["namespace"], metadata["name"] = ref.Namespace, ref.Name
	o["apiVersion"], o["kind"], o["metadata"] = ref.APIVersion, ref.Kind, metadata
	f.ok(f.Put(located(ref).Target, object.Encode(o)))
}

func (f *fixture) annotate(ref abi.Ref, key string, value any) {
	f.put(ref, fmt.Sprintf(`{"metadata":{"annotations":{%q:%s}}}`, key, object.Encode(value)))
}

func (f *fixture) setFinalizers(ref abi.Ref, finalizers ...string) {
	f.put(ref, fmt.Sprintf(`{"metadata":{"finalizers":%s}}`, object.Encode(finalizers)))
}

func (f *fixture) delete(ref abi.Ref) {
	f.t.Helper()
	_, err := f.World.Delete(ctx, located(ref), "", "")
	f.ok(err)
}

func (f *fixture) live(ref abi.Ref) *object.Object {
	live, _ := f.World.Get(ctx, located(ref)) // absent is absent
	return live
}

func (f *fixture) record(parent abi.Ref) inventory.Inventory {
	f.t.Helper()
	record, err := inventory.Decode(f.live(parent).Annotations[inventoryKey])
	f.ok(err)
	return record
}

func (f *fixture) recorded() (names []string) {
	for _, entry := range f.record(app).Sorted() {
		names = append(names, entry.Name)
	}
	return names
}

// holds checks the world but for its parents: "a=1 b=2" lists names with their data.k.
func (f *fixture) holds(want string) {
	f.t.Helper()
	var got []string
	for _, o := range f.Objects() {
		if o.Kind != app.Kind {
			got = append(got, strings.Join(strings.Fields(o.Name+" "+o.Get("data.k").Str), "="))
		}
	}
	slices.Sort(got)
	f.equal("the world", strings.Join(got, " "), want)
}

// changed lists the changes since the last call, but for status.
func (f *fixture) changed() string {
	var changes []string
	for _, change := range f.Changes() {
		if change.Verb != "status" {
			changes = append(changes, change.Verb+" "+change.Ref.Name)
		}
	}
	return strings.Join(changes, ", ")
}

func (f *fixture) condition(conditionType, field string) string {
	return f.live(app).Get(`status.conditions.#(type=="` + conditionType + `").` + field).String()
}

func (f *fixture) plan(parent abi.Ref) *engine.Plan {
	input := f.Input
	input.Parent, input.Now = f.live(parent), f.World.Now
	return engine.Prepare(ctx, f.server, input)
}

func (f *fixture) pass(parent abi.Ref) engine.Outcome { return f.plan(parent).Run(ctx, f.server) }

// settle runs passes until one sends no write, and returns its outcome.
func (f *fixture) settle(parent abi.Ref) (outcome engine.Outcome) {
	f.t.Helper()
	for range 10 {
		if f.live(parent) == nil {
			return engine.Outcome{State: engine.Deleted}
		}
		before := f.writes
		if outcome = f.pass(parent); f.writes == before || outcome.State == engine.Deleted {
			return outcome
		}
	}
	f.t.Fatalf("%s still writes after 10 passes: %+v", parent, outcome.Problem)
	return outcome
}

// is checks an outcome's state, and that "REASON: MESSAGE" has those parts.
func (f *fixture) is(outcome engine.Outcome, state engine.State, parts ...string) engine.Outcome {
	f.t.Helper()
	var said string
	if outcome.Problem != nil {
		said = outcome.Problem.Reason + ": " + outcome.Problem.Message
	}
	if outcome.State != state || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(said, part) }) {
		f.t.Fatalf("the parent is %s (%s); want %s with %q", outcome.State, said, state, parts)
	}
	return outcome
}

func (f *fixture) settles(state engine.State, parts ...string) engine.Outcome {
	f.t.Helper()
	return f.is(f.settle(app), state, parts...)
}

// having settles app with these objects, and forgets the changes so far.
func (f *fixture) having(writes ...abi.Write) *fixture {
	f.t.Helper()
	f.declares(writes...)
	f.settles(engine.Ready)
	f.Changes()
	return f
}
