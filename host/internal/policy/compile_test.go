package policy

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// TestShippedRego runs the Rego tests of the defaults, alone and together with
// each folder that ships beside them.
func TestShippedRego(t *testing.T) {
	all, err := ReadDir("../../../policies")
	if err != nil {
		t.Fatal(err)
	}
	for _, folder := range []string{".", "examples", "starter"} {
		files := maps.Clone(all)
		maps.DeleteFunc(files, func(name string, _ []byte) bool { return filepath.Dir(name) != folder })
		results, err := Test(t.Context(), files)
		if err != nil || len(results) == 0 {
			t.Fatalf("%s: %d tests: %v", folder, len(results), err)
		}
		for _, r := range results {
			if !r.Pass() {
				t.Errorf("%s:%d: %v %v %s", r.Location.File, r.Location.Row, r, r.Error, r.Output)
			}
		}
	}
}

func TestCompileErrors(t *testing.T) {
	for source, want := range map[string]string{
		"tenon.schedule\ndeny contains `x` if input.canddiate":                       "2: undefined ref: input.canddiate",
		"tenon.schedule\ndeny contains `x` if not input.canddiate.spec":              "2: undefined ref: input.canddiate",
		"tenon.schedule\ndeny contains input.object.kind":                            "2: undefined ref: input.object",
		"tenon.schedule\ndeny contains `x` if input.holders == `3`":                  "2: match error",
		"tenon.schedule\ndeny contains x\nx := `a` if { false } else := input.use":   "3: undefined ref: input.use",
		"tenon.apply\ndeny contains input.sources[_].naame":                          "2: undefined ref: input.sources[_].naame",
		"tenon\naccess.deny contains input.object.kind":                              "2: undefined ref: input.object",
		"helpers\nx if input.canddiate":                                              "2: undefined ref: input.canddiate",
		"tenon.shedule\ndeny contains `x`":                                           "1: unknown package tenon.shedule",
		"tenon.apply.mine\ndeny contains `x`":                                        "1: unknown package tenon.apply.mine",
		"tennon.apply\ndeny contains `x`":                                            "1: unknown package tennon.apply",
		"tenon\nacess.deny contains `x`":                                             "2: nothing asks data.tenon.acess.deny",
		"tenon\ndeny contains `x`":                                                   "2: nothing asks data.tenon.deny",
		"tenon.cleanup\ndeny contains `x`":                                           `2: tenon.cleanup has no rule "deny": Tenon asks it for hold and retain`,
		"tenon.apply\ndenny contains `x`":                                            `2: tenon.apply has no rule "denny"`,
		"tenon.apply\nviolation contains `x`":                                        `2: tenon.apply has no rule "violation"`,
		"tenon.apply\ndefault allow := false":                                        `2: tenon.apply has no rule "allow"`,
		"tenon.schedule\nscores.a := 1":                                              `2: tenon.schedule has no rule "scores"`,
		"tenon.apply\ndeny := true":                                                  "2: deny is a set of messages",
		"tenon.apply\ndeny[m] if m := `x`":                                           "2: deny is a set of messages",
		"tenon.apply\ndeny contains {`msg`: `x`}":                                    "2: deny is a set of messages",
		"tenon.access\nexempt if true":                                               "2: exempt is a set of messages",
		"tenon.schedule\nscore := 1":                                                 "2: score maps names to numbers",
		"tenon.schedule\nscore.a := `1`":                                             "2: score maps names to numbers",
		"tenon.apply\ndeny[m] { m := `x` }":                                          "2: `if` keyword is required",
		"tenon.apply\ndeny contains `x` if http.send({})":                            "2: undefined function http.send",
		"tenon.apply\ndeny contains `x` if opa.runtime()":                            "2: undefined function opa.runtime",
		"tenon.apply\ndeny contains `x` if rand.intn(`a`, 2)":                        "2: undefined function rand.intn",
		"tenon.apply\ndeny contains `x` if json.match_schema({}, {})":                "2: undefined function json.match_schema",
		"tenon.apply\ndeny contains `x` if tenon.get(`v1`, `ConfigMap`, `settings`)": "2: tenon.get: arity mismatch",
	} {
		_, err := Compile(Files{"p.rego": []byte("package " + source)})
		if err == nil || !strings.Contains(err.Error(), "p.rego:"+want) {
			t.Errorf("%s\ngot %v\nwant %s", source, err, want)
		}
	}
}

func TestFilesAddUpAndReplace(t *testing.T) {
	set, err := Compile(Files{
		"delete_guard.rego": []byte("package tenon.cleanup"),
		"p.rego":            []byte("\ufeffpackage tenon.cleanup\r\nretain contains json.marshal([data.limits, data.team.id])\r\nunused := 1\r\n"),
		"p_test.rego":       []byte("not even Rego"),
		"a.yaml":            []byte("limits: {a: 1}"),
		"b.json":            []byte(`{"limits": {"b": 2}}`),
		"team/data.yml":     []byte("id: 9007199254740993"),
		"empty.yaml":        nil,
	})
	if err != nil {
		t.Fatal(err)
	}
	namespace := []byte(`{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"x"}}`)
	expect(t, set.For(subject()).Cleanup(t.Context(), Cleanup{Object: namespace}),
		Verdict{Retain: []string{`[{"a":1,"b":2},9007199254740993] (policy p.rego:2)`}})
	if held := compile(t, "empty", "").For(subject()).Cleanup(t.Context(), Cleanup{Object: namespace}).Hold; len(held) != 1 {
		t.Errorf("the default guard gave %q", held)
	}
}

func TestFileErrors(t *testing.T) {
	for want, files := range map[string]Files{
		"b.yaml: another file sets data.x.z too":   {"a.yaml": []byte("x: {z: 1}"), "b.yaml": []byte("x: {z: 2}")},
		"a.yaml:1: a data file must hold a map":    {"a.yaml": []byte("[1]")},
		"a.yaml: data.tenon is for rules":          {"a.yaml": []byte("tenon: {apply: {deny: []}}")},
		"a.txt: a policy file's name ends in":      {"a.txt": nil},
		"p.rego:1: empty module":                   {"p.rego": nil},
		"p.rego:2: conflicting rule for data path": {"a.yaml": []byte("x: {z: 1}"), "p.rego": []byte("package x\nz := 2")},
	} {
		if _, err := Compile(files); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestReadDirOnAMountedConfigMap(t *testing.T) {
	dir := t.TempDir()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	must(os.MkdirAll(filepath.Join(dir, "..2030_01", "team"), 0o755))
	for _, name := range []string{"..2030_01/a.rego", "..2030_01/team/b.yaml", "a.rego~", "#a.rego#", "README.md"} {
		must(os.WriteFile(filepath.Join(dir, name), nil, 0o644))
	}
	for link, to := range map[string]string{"..data": "..2030_01", "a.rego": "..data/a.rego", "team": "..data/team", ".#a.rego": "gone", "loop": "."} {
		must(os.Symlink(to, filepath.Join(dir, link)))
	}
	files, err := ReadDir(dir)
	must(err)
	if got := slices.Sorted(maps.Keys(files)); !slices.Equal(got, []string{"a.rego", "team/b.yaml"}) {
		t.Errorf("read %q", got)
	}
	must(os.Truncate(filepath.Join(dir, "a.rego"), maxFileSize+1))
	if _, err := ReadDir(dir); err == nil || !strings.Contains(err.Error(), "a.rego: larger than the limit of 4 MiB") {
		t.Errorf("got %v", err)
	}
}
