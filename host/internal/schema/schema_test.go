package schema_test

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/tenon/tenon/host/internal/schema"
	"github.com/tenon/tenon/sdk/abi"
)

// header is a plugin with one kind. What follows it starts on line 10.
const header = `import (
	"list"
	"strings"
	"tenon.dev/schemas/tenon"
)
_imports: [list.MinItems, strings.MinRunes]
name: "test", version: "1"
parents: [#App], crds: [#App]
#App: tenon.#Kind & {group: "example.com", version: "v1", kind: "App", plural: "apps", status: tenon.#Status, spec: #Spec}
`

func compile(t *testing.T, text string) (*schema.Schema, error) {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "plugin.cue"), []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	sources, err := schema.Load(dir)
	if err != nil {
		return nil, err
	}
	return schema.Compile(sources)
}

func mustCompile(t *testing.T, body string) *schema.Schema {
	t.Helper()
	s, err := compile(t, header+body)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// outcome is the document, or else the error.
func outcome(document []byte, err error) string {
	if err != nil {
		return err.Error()
	}
	return string(document)
}

func TestSpecIsDefaultedOrItsFaultNamesTheField(t *testing.T) {
	t.Parallel()
	for spec, inputs := range map[string][][2]string{
		`{size: *3 | int & >=1 & <10, nested: mode: *"a" | "b", note?: string}`: {
			{``, `{"nested":{"mode":"a"},"size":3}`},
			{`{"size":4.0,"note":null}`, `{"nested":{"mode":"a"},"size":4}`},
			{`{"size":0}`, `spec.size: 0 is less than the minimum, 1`},
			{`{"size":10}`, `spec.size: 10 is not less than 10`},
			{`{"size":"3"}`, `spec.size: "3" is not an integer`},
			{`{"nested":{"mode":"c","mdoe":1}}`, `spec.nested.mdoe: unknown field; spec.nested.mode: "c" is not one of "a", "b"`},
			{`[]`, `spec: a list is not an object`},
		},
		`{name!: tenon.#DNSLabel, labels?: tenon.#Labels, code?: =~"^x" & strings.MaxRunes(2)}`: {
			{`{}`, `spec.name: required`},
			{`{"name":"A"}`, `spec.name: "A" is not a name of lower-case letters, digits and inner dashes`},
			{`{"name":"a","labels":{"a.b/c":1}}`, `spec.labels["a.b/c"]: 1 is not a string`},
			{`{"name":"a","code":"xé"}`, `{"code":"xé","name":"a"}`},
			{`{"name":"a","code":"y"}`, `spec.code: "y" does not match ^x`},
		},
		`{ports: [...{name!: string, port: *80 | int}] & list.MinItems(1) @tenon(listMap=name)}`: {
			{`{"ports":[{"name":"a"}]}`, `{"ports":[{"name":"a","port":80}]}`},
			{`{"ports":[]}`, `spec.ports: must not be empty`},
			{`{"ports":[{"name":"a"},{"name":"a"},{}]}`, `spec.ports[1]: repeats item 0 (name "a"); spec.ports[2].name: required`},
		},
		`{low!: int, high!: int, #rules: "low: must not exceed high": low <= high}`: {
			{`{"low":9007199254740992,"high":9007199254740993}`, `{"high":9007199254740993,"low":9007199254740992}`},
			{`{"low":9007199254740993,"high":9007199254740992}`, `spec.low: must not exceed high`},
		},
		`{count?: int & <=9007199254740992, free?: {...}}`: {
			{`{"free":{"big":9007199254740993,"size":10485760,"none":null}}`, `{"free":{"big":9007199254740993,"none":null,"size":10485760}}`},
			{`{"count":9007199254740993}`, `spec.count: 9007199254740993 is more than the maximum, 9007199254740992`},
			{`{"count":-9223372036854775809}`, `spec.count: -9223372036854775809 does not fit in 64 bits`},
			{`{"free":` + strings.Repeat(`{"a":`, 101) + `1` + strings.Repeat(`}`, 102), `spec: is nested more than 100 levels deep`},
			{`{"free":{"a":"` + strings.Repeat("x", 3<<20) + `"}}`, `spec: is larger than 3 MiB`},
		},
		`{prefix?: strings.HasPrefix("a"), port?: int | string}`: {
			{`{"prefix":"ab","port":"http"}`, `{"port":"http","prefix":"ab"}`},
			{`{"prefix":"b"}`, `spec.prefix: invalid value "b" (does not satisfy strings.HasPrefix("a"))`},
			{`{"port":true}`, `spec.port: true is not a string or an integer`},
		},
	} {
		s := mustCompile(t, "#Spec: "+spec)
		// Passes share a Schema, and a second one may be answered from its cache.
		var passes sync.WaitGroup
		for range 2 {
			passes.Go(func() {
				for _, io := range inputs {
					if got := outcome(s.Spec("example.com/v1", "App", []byte(io[0]))); got != io[1] {
						t.Errorf("%s with %.80s:\n got %s\nwant %s", spec, io[0], got, io[1])
					}
				}
			})
		}
		passes.Wait()
	}
}

func TestConfigMayComputeItsDefaults(t *testing.T) {
	t.Parallel()
	s := mustCompile(t, `#Spec: {}
config: {
	server: {host: *"localhost" | string, url: *"https://\(host)" | string}
	pools: [string]: size: *1 | int
}`)
	for input, want := range map[string]string{
		``:                          `{"pools":{},"server":{"host":"localhost","url":"https://localhost"}}`,
		`{"server":{"host":"far"}}`: `{"pools":{},"server":{"host":"far","url":"https://far"}}`,
		`{"server":{"host":1}}`:     `server.host: 1 is not a string`,
		`{"server":{"hots":"far"}}`: `server.hots: unknown field`,
		`{"pools":{"a":null}}`:      `pools.a: null is not an object`,
	} {
		if got := outcome(s.Config([]byte(input))); got != want {
			t.Errorf("%s:\n got %s\nwant %s", input, got, want)
		}
	}
}

func TestMergeLaysLayersOverOneAnother(t *testing.T) {
	t.Parallel()
	s := mustCompile(t, "#Spec: {}\n#Values: {size: *1 | int, ...}")
	base := abi.Layer{Name: "base", Text: "size: 2\nmap: {a: 1, b: 2}\nlist: [1, 2]\n"}
	for text, want := range map[string]string{
		"\ufeffin:\r\n  map: {b: null, c: 9007199254740993}\r\n  list: [3]\r\n": `{"list":[3],"map":{"a":1,"c":9007199254740993},"size":2}`,
		`{"in": {"size": null, "map": null, "list": null}}`:                     `{"size":1}`,
		"in: {map: null, list: null, day: 2026-01-01, 1: x}":                    `{"1":"x","day":"2026-01-01","size":2}`,
		"other: 1":            `{"list":[1,2],"map":{"a":1,"b":2},"size":2}`,
		"in: {size: big}":     `size: "big" is not an integer`,
		"in: {}\n---\nin: {}": `top: line 2: more than one YAML document`,
		"in: 1\nin: 2":        `top: yaml: unmarshal errors: line 2: mapping key "in" already defined at line 1`,
	} {
		if got := outcome(s.Merge(abi.Merge{Definition: "#Values", Layers: []abi.Layer{base, {Name: "top", Text: text, Path: []string{"in"}}}})); got != want {
			t.Errorf("%q:\n got %s\nwant %s", text, got, want)
		}
	}
	if got := outcome(s.Merge(abi.Merge{Definition: "#Valeus"})); !strings.Contains(got, `no top-level definition "#Valeus"`) {
		t.Errorf("an unknown definition gives %s", got)
	}
}

func TestFaultInThePluginsCUENamesItsLine(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		header + "#Spec: {a: }":                                                             "plugin.cue:10: ",
		header + "#Spec: {a: #Missing}":                                                     `plugin.cue:10: #Spec.a: reference "#Missing" not found`,
		header + "#Spec: {}\ngrnats: []":                                                    "plugin.cue:11: grnats: unknown field",
		header + "#Spec: {}\ngrants: [{verbs: [\"get\"]}]":                                  `plugin.cue:11: grants[0].verbs[0]: "get" is not one of`,
		header + "#Spec: {}\nlimits: seconds: 500":                                          "plugin.cue:11: limits.seconds: 500 is more than the maximum, 120",
		header + "#Spec: {\na: int @tenon(imutable)\n}":                                     "plugin.cue:11: @tenon(imutable) does not apply",
		header + "#Spec: {\na: {x!: int} | {y!: int}\n}":                                    "plugin.cue:11: App.spec.a: a CRD cannot describe this",
		header + "#Spec: {}\n#App: selectable: [\".spec.a\"]":                               "selectable: there is no field .spec.a",
		strings.Replace(header, "status: tenon.#Status", "status: {}", 1) + "#Spec: {}":     "status lacks conditions or observedGeneration",
		strings.Replace(header, "[#App],", `[{kind: #App, home: "far"}],`, 1) + "#Spec: {}": "plugin.cue:8: parents[0].home: config has no field far",
		`import "example.com/lib"` + "\nname: lib.name":                                     `plugin.cue:1: cannot import "example.com/lib"`,
		header + "#Spec: {}\n//" + strings.Repeat("x", 1<<20):                               "plugin.cue is larger than 1 MiB",
	} {
		s, err := compile(t, text)
		if err == nil {
			_, err = s.Manifest()
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got  %v\nwant %s", err, want)
		}
	}
}
