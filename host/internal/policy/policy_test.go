package policy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

const parent = `{"apiVersion":"example.com/v1","kind":"App","metadata":{"name":"app","namespace":"team"},"spec":{"id":9007199254740993,"tags":["a","b"]}}`

func subject() Subject {
	return Subject{Plugin: "app", Home: "host", Parent: []byte(parent), Now: time.Date(2030, 1, 2, 4, 4, 5, 0, time.FixedZone("", 3600))}
}

// compile puts rules on line 2 of p.rego.
func compile(t testing.TB, pkg, rules string) *Set {
	t.Helper()
	set, err := Compile(Files{"p.rego": []byte("package " + pkg + "\n" + rules)})
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func expect(t *testing.T, got, want Verdict) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func denial(message string) Verdict { return Verdict{Deny: []string{message + " (policy p.rego:2)"}} }

func timed(v Verdict) Verdict {
	v.Timed = true
	return v
}

func TestSchedule(t *testing.T) {
	in := Schedule{Target: "parent", Candidate: []byte(`{"kind":"C","spec":{"zone":"é\n","on":true,"none":null,"list":[{"a":1.5}]}}`), Holders: 2}
	for rules, want := range map[string]Verdict{
		`deny contains "no" if input.new`: {},
		"deny contains \"z\"\ndeny contains m if { some m in input.parent.spec.tags }\ndeny contains \"z\"": {
			Deny: []string{"a (policy p.rego:3)", "b (policy p.rego:3)", "z (policy p.rego:2)"},
		},
		"score.a := input.holders\nscore[\"b\"] := 0.5\nscore[t] := -1 if some t in [\"c\"]": {Score: 1.5},

		`deny contains sprintf("%d", [input.parent.spec.id + 2])`:                                                         denial("9007199254740995"),
		`deny contains "no" if input.parent.spec.id == 9007199254740992`:                                                  {},
		`deny contains json.marshal(input.candidate.spec)`:                                                                denial(`{"list":[{"a":1.5}],"none":null,"on":true,"zone":"é\n"}`),
		`deny contains json.marshal([input.config, input.home])`:                                                          denial(`[{},"host"]`),
		`deny contains "none" if not input.namespace`:                                                                     denial("none"),
		`deny contains input.parent.spec.tags[1]`:                                                                         denial("b"),
		`deny contains k if input.parent[k].name`:                                                                         denial("metadata"),
		`deny contains $"in {input.parent.metadata.namespace}"`:                                                           denial("in team"),
		`deny contains object.get(input, ["parent", "kind"], "")`:                                                         timed(denial("App")),
		`deny contains "all" if { every t in input.parent.spec.tags { t != input.candidate.kind } }`:                      denial("all"),
		"deny contains f(1)\nf(x) := 1 if { x == 2 } else := input.parent.kind":                                           denial("App"),
		"deny contains k if { k := kind with input.plugin as \"b\" }\nkind := input.parent.kind if input.plugin == \"b\"": denial("App"),
		"deny contains kind\nkind := \"b\" if { input.plugin == \"b\" } else := input.parent.kind":                        denial("App"),

		`deny contains input.now`:                              timed(denial("2030-01-02T03:04:05Z")),
		`deny contains time.format(time.now_ns())`:             timed(denial("2030-01-02T03:04:05Z")),
		`deny contains input.now if input.plugin == "another"`: {},

		`deny contains "no" if to_number(input.candidate.kind)`: timed(denial(`tenon.schedule failed: to_number: strconv.ParseFloat: parsing "C": invalid syntax`)),
		`deny contains input.parent.spec.id`:                    timed(denial("tenon.schedule failed: deny takes strings, not number")),
		`score.a := input.parent.kind`:                          timed(denial(`tenon.schedule failed: score["a"] is not a finite number`)),
	} {
		t.Run(rules, func(t *testing.T) {
			expect(t, compile(t, "tenon.schedule", rules).For(subject()).Schedule(t.Context(), in), want)
		})
	}
}

// Each input has exactly the fields that its schema publishes.
func TestInputsMatchSchemas(t *testing.T) {
	const keys = ` contains concat(" ", object.keys(input))` + "\n"
	set := compile(t, "tenon", "schedule.deny"+keys+"cleanup.retain"+keys+"apply.deny"+keys+"access.deny"+keys)
	s, object := subject(), []byte(`{}`)
	s.Namespace = func() ([]byte, error) { return object, nil }
	a, ctx := set.For(s), t.Context()
	for decision, messages := range map[string][]string{
		"schedule": a.Schedule(ctx, Schedule{Candidate: object}).Deny,
		"cleanup":  a.Cleanup(ctx, Cleanup{Object: object}).Retain,
		"apply":    a.Apply(ctx, Apply{Object: object, Existing: object}).Deny,
		"access":   a.Access(ctx, Access{}).Deny,
	} {
		got, _, _ := strings.Cut(strings.Join(messages, ","), " (policy")
		properties := inputSchemas().Get(schemaRef(decision)).(map[string]any)["properties"].(map[string]any)
		if want := strings.Join(slices.Sorted(maps.Keys(properties)), " "); got != want {
			t.Errorf("%s: got %s, want %s", decision, got, want)
		}
	}
}

func TestSecretValuesAreEmptied(t *testing.T) {
	secret := []byte(`{"apiVersion":"v1","kind":"Secret","metadata":{"namespace":"team"},"data":{"a":"eA=="},"stringData":{"b":"x"}}`)
	set := compile(t, "tenon.apply", `deny contains json.marshal([input.object.data, input.existing.stringData.b])`)
	expect(t, set.For(subject()).Apply(t.Context(), Apply{Target: "parent", Object: secret, Existing: secret}), denial(`[{"a":""},""]`))
}

func TestNamespaceIsReadOnceAndOnlyIfUsed(t *testing.T) {
	s, calls := subject(), 0
	s.Namespace = func() ([]byte, error) {
		calls++
		return []byte(`{"kind":"Namespace"}`), nil
	}
	set := compile(t, "tenon.schedule", `deny contains input.namespace.kind`)
	a := set.For(s)
	expect(t, a.Access(t.Context(), Access{}), Verdict{})
	if calls != 0 {
		t.Fatal("read for a decision that does not use it")
	}
	for range 2 {
		expect(t, a.Schedule(t.Context(), Schedule{}), denial("Namespace"))
	}
	if calls != 1 {
		t.Errorf("read %d times", calls)
	}
	s.Namespace = func() ([]byte, error) { return nil, errors.New("forbidden") }
	expect(t, set.For(s).Schedule(t.Context(), Schedule{}), Verdict{Deny: []string{"tenon.schedule failed: read input.namespace: forbidden"}, Timed: true})
}

type fakeReader struct {
	calls int
	err   error
}

func (r *fakeReader) Get(_ context.Context, apiVersion, kind, namespace, name string) ([]byte, error) {
	if r.calls++; name == "absent" {
		return nil, r.err
	}
	return fmt.Appendf(nil, `{"id":"%s %s %s %s"}`, apiVersion, kind, namespace, name), r.err
}

func (r *fakeReader) List(ctx context.Context, apiVersion, kind, namespace string) ([][]byte, error) {
	object, err := r.Get(ctx, apiVersion, kind, namespace, "listed")
	return [][]byte{object}, err
}

func TestReads(t *testing.T) {
	set := compile(t, "tenon.cleanup", `retain contains tenon.get("v1", "K", "ns", "a").id
retain contains tenon.list("v1", "K", "")[_].id
hold contains "absent" if not tenon.get("v1", "K", "ns", "absent")`)
	s, reader := subject(), &fakeReader{}
	s.Reader = reader
	expect(t, set.For(s).Cleanup(t.Context(), Cleanup{}), Verdict{
		Hold:   []string{"absent (policy p.rego:4)"},
		Retain: []string{"v1 K  listed (policy p.rego:3)", "v1 K ns a (policy p.rego:2)"},
	})
	if reader.calls != 3 {
		t.Errorf("%d reads, want 3", reader.calls)
	}
	reader.err = errors.New("forbidden")
	expect(t, set.For(s).Cleanup(t.Context(), Cleanup{}), Verdict{Hold: []string{"tenon.cleanup failed: tenon.get: forbidden (policy p.rego:4)"}, Timed: true})
}

func TestEndlessRuleHolds(t *testing.T) {
	t.Parallel()
	set := compile(t, "tenon.cleanup", `retain contains "x" if { r := numbers.range(1, 5000); r[_] + r[_] + r[_] < 0 }`)
	expect(t, set.For(subject()).Cleanup(t.Context(), Cleanup{}), Verdict{Hold: []string{"tenon.cleanup timed out after 1s"}, Timed: true})
}

// BenchmarkPass asks what a typical pass asks: tenon.apply, three times.
func BenchmarkPass(b *testing.B) {
	set := compile(b, "empty", "")
	object := []byte(`{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"a","namespace":"team"},"spec":{"env":[` +
		strings.Repeat(`{"name":"A_VARIABLE","value":"its value"},`, 40) + `{}]}}`)
	for b.Loop() {
		a := set.For(subject())
		for range 3 {
			if v := a.Apply(b.Context(), Apply{Target: "parent", Object: object, Existing: object}); v.Deny != nil {
				b.Fatal(v)
			}
		}
	}
}

func BenchmarkCompile(b *testing.B) {
	for b.Loop() {
		compile(b, "empty", "")
	}
}
