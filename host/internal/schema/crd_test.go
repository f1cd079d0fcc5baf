package schema_test

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tenon/tenon/host/internal/schema"
)

func crdOf(t *testing.T, body string) []byte {
	t.Helper()
	manifest, err := mustCompile(t, body).Manifest()
	if err != nil {
		t.Fatal(err)
	}
	return []byte(gjson.GetBytes(manifest, "crds.0.object").Raw)
}

func TestCRDSaysWhatTheCUESays(t *testing.T) {
	t.Parallel()
	crd := gjson.ParseBytes(crdOf(t, `
#App: {shortNames: ["ap"], columns: [{name: "Size", jsonPath: ".spec.size"}], selectable: [".spec.mode"]}
#Spec: {
	// How many
	// there are.
	size: *3 | int & >0 & <=9007199254740993
	mode!: "a" | "b" @tenon(immutable)
	name?: =~"^a" & strings.MaxRunes(5)
	port?: int | string
	free?: {...}
	sizes?: [string]: number
	tags?: [...string] @tenon(listSet)
	ports?: [...{name!: string}] & list.MinItems(1) @tenon(listMap=name)
	ref?: {a?: bool} @tenon(atomic, cel="has(self.a)", message="needs a")
}`))
	const version = "spec.versions.0."
	const root = version + "schema.openAPIV3Schema."
	const spec = root + "properties.spec."
	for path, want := range map[string]string{
		"metadata.name":                      `"apps.example.com"`,
		"spec.scope":                         `"Namespaced"`,
		"spec.names":                         `{"kind":"App","listKind":"AppList","plural":"apps","shortNames":["ap"],"singular":"app"}`,
		version + "subresources":             `{"status":{}}`,
		version + "selectableFields":         `[{"jsonPath":".spec.mode"}]`,
		version + "additionalPrinterColumns": `[{"jsonPath":".spec.size","name":"Size","type":"string"}]`,
		root + "required":                    `["spec"]`,
		spec + "required":                    `["mode"]`,
		spec + "properties.size":             `{"default":3,"description":"How many there are.","exclusiveMinimum":true,"format":"int64","maximum":9007199254740993,"minimum":0,"type":"integer"}`,
		spec + "properties.mode":             `{"enum":["a","b"],"type":"string","x-kubernetes-validations":[{"rule":"self == oldSelf","message":"cannot be changed"}]}`,
		spec + "properties.name":             `{"maxLength":5,"pattern":"^a","type":"string"}`,
		spec + "properties.port":             `{"x-kubernetes-int-or-string":true}`,
		spec + "properties.free":             `{"type":"object","x-kubernetes-preserve-unknown-fields":true}`,
		spec + "properties.sizes":            `{"additionalProperties":{"type":"number"},"type":"object"}`,
		spec + "properties.tags":             `{"items":{"type":"string"},"type":"array","x-kubernetes-list-type":"set"}`,
		spec + "properties.ports":            `{"items":{"properties":{"name":{"type":"string"}},"required":["name"],"type":"object"},"minItems":1,"type":"array","x-kubernetes-list-map-keys":["name"],"x-kubernetes-list-type":"map"}`,
		spec + "properties.ref":              `{"properties":{"a":{"type":"boolean"}},"type":"object","x-kubernetes-map-type":"atomic","x-kubernetes-validations":[{"rule":"has(self.a)","message":"needs a"}]}`,
	} {
		if got := crd.Get(path).Raw; got != want {
			t.Errorf("%s:\n got %s\nwant %s", path, got, want)
		}
	}
}

func TestBreakingNamesEditsThatEndangerStoredValues(t *testing.T) {
	t.Parallel()
	const before = `#Spec: {size?: int & <=10, mode?: "a" | "b", free?: {...}, items?: [...{name?: string}]}`
	old := crdOf(t, before)
	for _, edit := range []struct{ from, to, want string }{
		{"{size", "{extra?: string, given: *1 | int, size", ""},
		{"int & <=10", "number & <=20", ""},
		{`"a" | "b"`, `"a" | "b" | "c"`, ""},
		{`"a" | "b"`, "string", ""},
		{"size?: int & <=10, ", "", "v1.spec.size: field dropped"},
		{"<=10", "<=9", "v1.spec.size: maximum tightened to 9"},
		{"<=10", "<=10 & >=0", "v1.spec.size: minimum tightened to 0"},
		{`"a" | "b"`, `"a" | "c"`, `v1.spec.mode: no longer allows "b"`},
		{`"a" | "b"`, `"a" | "b" @tenon(immutable)`, `v1.spec.mode: new rule "self == oldSelf"`},
		{"name?: string", "name?: int", "v1.spec.items[].name: retyped from string to integer"},
		{"name?", "name!", "v1.spec.items[].name: newly required"},
		{"name?: string", `name?: =~"a"`, "v1.spec.items[].name: pattern added or changed"},
		{"{...}", "{}", "v1.spec.free: unknown fields are no longer preserved"},
		{"{...}", "{a?: int, ...}", "v1.spec.free.a: retyped from any value to integer"},
		{"#Spec", `#App: scope: "Cluster", #Spec`, `scope: changed from "Namespaced" to "Cluster"`},
	} {
		if got := strings.Join(schema.Breaking(old, crdOf(t, strings.Replace(before, edit.from, edit.to, 1))), "; "); got != edit.want {
			t.Errorf("%s to %s:\n got %s\nwant %s", edit.from, edit.to, got, edit.want)
		}
	}
	if got := schema.Breaking(old, []byte(strings.ReplaceAll(string(old), `"name":"v1"`, `"name":"v2"`))); len(got) != 1 || got[0] != "v1: version dropped" {
		t.Errorf("another version gives %q", got)
	}
	if got := schema.Breaking(old, []byte("{")); len(got) != 1 {
		t.Errorf("a CRD that cannot be read gives %q", got)
	}
}
