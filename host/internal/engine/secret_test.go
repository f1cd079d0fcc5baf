package engine_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/plugin"
	"github.com/tenon/tenon/sdk/abi"
)

type values = map[string]abi.Value

var (
	source, made = secretRef("source"), secretRef("made")
	account      = named("v1", "ServiceAccount", "robot")
)

func filled(data values) abi.Write { return abi.Write{Ref: made, Object: []byte(`{}`), Data: data} }

func from(key string, path ...string) abi.Value {
	return abi.Value{From: &abi.SecretKey{Secret: source, Key: key, Path: path}}
}

func (f *fixture) value(key string) string { return string(f.live(made).Data()[key]) }

func TestReferencesFollowTheirSource(t *testing.T) {
	f := setUp(t)
	optional := from("extra")
	optional.From.Optional = true
	f.declares(filled(values{
		"key": from("password"), "path": from("config", "db", "port"), "optional": optional,
		"document": {Map: values{"user": {Literal: []byte(`"me"`)}, "auth": {List: []abi.Value{{Base64: new(from("password"))}}}}},
	}))
	f.settles(engine.Waiting, `key "password" of Secret team/source is missing`)
	f.put(source, `{"stringData":{"password":"one","extra":"x","config":"db: {port: 5432}"}}`)
	f.settles(engine.Ready)
	f.equal("data", fmt.Sprintf("%s", f.live(made).Data()), "map[document:auth:\n- b25l\nuser: me\n key:one optional:x path:5432]")

	f.put(source, `{"data":{"extra":null}}`)
	f.settles(engine.Ready)
	f.equal("the optional value", f.value("optional"), "")
	f.put(source, `{"stringData":{"password":"two"}}`)
	f.settles(engine.Ready)
	f.equal("the new value", f.value("key"), "two")
	f.put(made, `{"stringData":{"key":"edited"}}`)
	f.settles(engine.Ready)
	f.equal("the repaired value", f.value("key"), "two")
}

func TestARandomValueIsMadeOnce(t *testing.T) {
	data := values{"password": {Random: 40}, "document": {Map: values{"key": {Base64: &abi.Value{Random: 8}}}}}
	f := setUp(t).having(filled(data))
	first := f.value("password") + f.value("document")
	f.equal("length", len(f.value("password")), 40)
	f.equal("same elsewhere", setUp(t).having(filled(data)).value("password") == f.value("password"), false)

	// A pass that has not seen the new value must not make another.
	data["more"] = abi.Value{Random: 20}
	late := f.plan(app)
	f.settles(engine.Ready)
	more := f.value("more")
	late.Run(ctx, f.server)
	f.equal("values", f.value("password")+f.value("document")+f.value("more"), first+more)
}

func TestATokenIsRenewed(t *testing.T) {
	f := setUp(t)
	f.declares(filled(values{
		"kubeconfig": {Map: values{"token": {Token: &abi.Token{Account: account, Seconds: 3600}}}},
		"expires":    {Token: &abi.Token{Account: account, Seconds: 3600, Part: abi.TokenExpires}},
	}), abi.Write{Ref: account, Object: []byte(`{}`)})
	at := func(minute, issued time.Duration) {
		t.Helper()
		f.World.Now = start.Add(minute * time.Minute)
		f.equal("run at", f.settles(engine.Ready).RunAt.UTC(), start.Add((issued+48)*time.Minute))
		f.equal("expires", f.value("expires"), start.Add((issued+60)*time.Minute).Unix())
	}
	at(0, 0)
	at(47, 0)
	at(48, 48)
	f.delete(account)
	at(50, 50)
}

func TestSecretsStayInTheHost(t *testing.T) {
	// What is observable must be the same whatever the value, which rules out digests too.
	observe := func(password string) string {
		var seen strings.Builder
		f := setUp(t)
		f.put(source, fmt.Sprintf(`{"stringData":{"password":%q,"blank":""},"metadata":{"annotations":{"kubectl.kubernetes.io/last-applied-configuration":%[1]q}}}`, password))
		f.rules("apply", `deny contains json.marshal([input, tenon.get("v1", "Secret", "team", "source")]) if input.parent.spec.echo`)
		var heard []byte
		data := values{"copy": from("password"), "random": {Random: 16}}
		f.runs(func(c *call) {
			c.get(source)
			c.ask(abi.Query{List: &abi.List{Ref: source}})
			c.ask(abi.Query{List: &abi.List{Ref: source, Fields: map[string]string{"data.password": base64.StdEncoding.EncodeToString([]byte("hunter2"))}}})
			c.await(filled(data))
			heard = c.heard
		})
		step := func(state engine.State, said string) {
			outcome := f.is(f.pass(app), state, said)
			fmt.Fprintln(&seen, string(heard), outcome.Problem, outcome.Findings, outcome.Events, string(object.Encode(f.live(app))), f.live(made).Annotations)
		}
		f.pass(app)
		step(engine.Ready, "")
		data["path"] = from("password", "x")
		step(engine.Waiting, "is missing")
		data["path"] = from("password")
		f.fails(invalid("bad value "+password), func(verb string, ref abi.Ref) bool { return verb == "apply" && ref.Name == "made" })
		step(engine.Failed, "withheld")
		f.put(app, `{"spec":{"echo":true}}`)
		step(engine.Failed, `"key":"password"`)
		return seen.String()
	}
	first, second := observe("hunter2"), observe("{ not: [yaml")
	if first != second || !strings.Contains(first, `"keys":{"blank":false,"password":true}`) {
		t.Errorf("what can be observed depends on the value, or lacks the keys:\n%s\n%s", first, second)
	}
}

func TestSeeingValuesTakesAGrant(t *testing.T) {
	f := setUp(t)
	f.put(source, `{"data":{"k":"eA=="}}`)
	f.Plugin.Grants[0].Verbs = append(f.Plugin.Grants[0].Verbs, plugin.Reveal)
	f.runs(func(c *call) { c.declare(abi.Write{Ref: a, Object: c.get(source).Object}) })
	f.settles(engine.Ready)
	f.holds("a=eA== source=eA==")
}

func TestAReferenceNeedsAGrantAndPolicysConsent(t *testing.T) {
	f := setUp(t)
	f.put(in("other", source), `{"stringData":{"password":"x"}}`)
	f.declares(filled(values{"k": {From: &abi.SecretKey{Secret: in("other", source), Key: "password"}}}))
	f.settles(engine.Failed, "Denied", "namespace other")

	f.put(in("other", account), `{}`)
	f.declares(filled(values{"k": {Token: &abi.Token{Account: in("other", account)}}}))
	f.settles(engine.Failed, "Denied", "may not draw on ServiceAccount robot")
	f.Plugin.Grants[0].Verbs = []plugin.Verb{plugin.Read, plugin.Write, plugin.Delete}
	f.settles(engine.Failed, "no grant to token ServiceAccount")
	f.holds("robot source")
}
