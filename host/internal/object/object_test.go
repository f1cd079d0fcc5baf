package object_test

import (
	"strings"
	"testing"

	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

func parse(t *testing.T, document string) map[string]any {
	t.Helper()
	m, err := object.Map([]byte(document))
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestDriftIsWhatSomeoneElseChanged(t *testing.T) {
	const port = `{"f:ports":{"k:{\"port\":80,\"protocol\":\"TCP\"}":{".":{},"f:port":{},"f:to":{}}}}`
	for name, test := range map[string]struct{ desired, live, owned, drift string }{
		"respelled by the server": {`{"cpu":"1000m"}`, `{"cpu":"1"}`, `{"f:cpu":{}}`, ""},
		"dropped as empty":        {`{"a":1,"value":"","list":[]}`, `{"a":1}`, `{"f:a":{}}`, ""},
		"changed":                 {`{"a":1,"b":1}`, `{"a":1,"b":2}`, `{"f:a":{}}`, ".b"},
		"changed from zero":       {`{"a":1,"b":0}`, `{"a":1,"b":2}`, `{"f:a":{}}`, ".b"},
		"removed":                 {`{"a":1,"b":1}`, `{"a":1}`, `{"f:a":{}}`, ".b"},
		"changed back":            {`{"a":1,"b":1}`, `{"a":1,"b":1}`, `{"f:a":{}}`, ""},
		"a defaulted key":         {`{"ports":[{"port":80,"to":{"a":1}}]}`, `{"ports":[{"port":80,"protocol":"TCP","to":{"a":1}}]}`, port, ""},
		"an item removed":         {`{"ports":[{"port":80},{"port":81}]}`, `{"ports":[{"port":80,"protocol":"TCP"}]}`, port, ".ports[]"},
		"a defaulted atomic map":  {`{"ref":{"path":"x","n":0}}`, `{"ref":{"path":"x","apiVersion":"v1"}}`, `{"f:ref":{}}`, ""},
		"a free-form map, taken":  {`{"values":{"image":{"tag":"1"}}}`, `{"values":{"image":{"tag":"2"}}}`, `{"f:values":{".":{},"f:image":{}}}`, ".values.image.tag"},
		"a map, all taken":        {`{"a":1,"data":{"key":"x"}}`, `{"a":1,"data":{"key":"y"}}`, `{"f:a":{}}`, ".data.key"},
	} {
		path, drifted := object.Fields(parse(t, test.owned)).Drift(parse(t, test.desired), func() any { return parse(t, test.live) })
		if path != test.drift || drifted != (test.drift != "") {
			t.Errorf("%s: got %q, %t; want %q", name, path, drifted, test.drift)
		}
	}
}

func TestDecodeKeepsIntegersAndDropsCopiesOfValues(t *testing.T) {
	o, err := object.Decode([]byte(`{"apiVersion":"v1","kind":"Secret","n":9007199254740993,"data":{"a":"c2VjcmV0","b":""},
		"metadata":{"annotations":{"kubectl.kubernetes.io/last-applied-configuration":"secret"}}}`))
	if err != nil {
		t.Fatal(err)
	}
	const want = `{"apiVersion":"v1","data":{"a":"Kg==","b":""},"kind":"Secret","metadata":{},"n":9007199254740993}`
	if got := string(object.Encode(o.Redacted([]byte("*")).Map())); got != want {
		t.Errorf("got %s", got)
	}
}

func TestAFilterPassesWhatMeetsEveryPart(t *testing.T) {
	o, err := object.Decode([]byte(`{"metadata":{"name":"a","uid":"1","labels":{"l":"x"},"finalizers":["p/1","q/1"]},"spec":{"uses":["db","web"]}}`))
	if err != nil {
		t.Fatal(err)
	}
	fields := func(path, value string) abi.List { return abi.List{Fields: map[string]string{path: value}} }
	has := func(key string) abi.List {
		return abi.List{Selectors: []abi.Selector{{MatchExpressions: []abi.Requirement{{Key: key, Operator: "Exists"}}}}}
	}
	for _, pair := range [][2]abi.List{
		{{Labels: "l in (x,y)"}, {Labels: "l!=x"}},
		{has("l"), has("m")},
		{{UIDs: []string{"1", "2"}}, {UIDs: []string{"2"}}},
		{{Finalizer: "p/1"}, {Finalizer: "p/"}},
		{{Vacancy: abi.Vacancy{Prefix: "p/", Limit: 2}}, {Vacancy: abi.Vacancy{Prefix: "p/", Limit: 1}}},
		{fields("spec.uses", "web"), fields("spec.u*", "web")},
		{fields("spec.absent", ""), fields("spec.absent", "x")},
		{fields("metadata.name", "a"), fields("metadata.uid", "2")},
	} {
		for i, list := range pair {
			if filter, err := object.NewFilter(list); err != nil || filter.Matches(o) != (i == 0) {
				t.Errorf("%s: want %t, with error %v", object.Encode(list), i == 0, err)
			}
		}
	}
}

func TestNoPartOfARefLeavesItsSegmentOfAURL(t *testing.T) {
	for _, text := range []string{"..", "a/b/c", "a%2fb", "a\n", strings.Repeat("A", 254)} {
		for _, spoil := range []func(*abi.Ref){
			func(r *abi.Ref) { r.APIVersion = text }, func(r *abi.Ref) { r.Kind = text },
			func(r *abi.Ref) { r.Namespace = text }, func(r *abi.Ref) { r.Name = text },
			func(r *abi.Ref) { r.Target.Path = text }, func(r *abi.Ref) { r.Target.Secret.Name = text },
		} {
			ref := abi.Ref{APIVersion: "v1", Kind: "Pod", Name: "system:a"}
			if err := object.Validate(ref, true); err != nil {
				t.Fatal(err)
			}
			if spoil(&ref); object.Validate(ref, true) == nil {
				t.Errorf("%s passes", object.Encode(ref))
			}
		}
	}
}
