package manifest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"
)

// The reference is the library that kubectl reads YAML with.
func TestSameValuesAsKubectl(t *testing.T) {
	documents := []string{
		"on: 1\n2: x\n1.5: z", "a: &a {b: 1, c: 2}\nd: {<<: *a, c: 3}\ne: [*a]",
		"a: &a {b: 1}\nz: &z {b: 2, c: 2}\nd: {<<: [*a, *z]}", `"<<": {a: 1}`, "{a: 1, b: [x]}", "a: |\n  yes\n", "a: >-\n  yes\n",
	}
	for _, scalar := range strings.Fields(`yes No ON off y n True "yes" 'no' ~ null Null 0 -0 010 0o17 08 0x1F 0b11 1_000 +5 -7
		1.0 1.10 1e3 .5 1e-9 9007199254740993 18446744073709551615 2030-01-02 2030-01-02T03:04:05Z 12:30:45 1.2.3 "é\t" =`) {
		documents = append(documents, "a: "+scalar)
	}
	documents = append(documents, "a: !!str 1", "a: !!bool yes", "a: !!binary aGk=", "a: !!int '3'", "a:")
	for _, document := range documents {
		want, err := yaml.YAMLToJSON([]byte(document))
		if err != nil {
			t.Fatal(document, err)
		}
		got, err := ToJSON("f", []byte(document))
		if strings.ReplaceAll(string(got), "<", `\u003c`) != string(want) {
			t.Errorf("%s: got %s, %v; want %s", document, got, err, want)
		}
	}
}

func TestToJSON(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(`{"a": "é"}`)
	for in, want := range map[string]string{
		"":                                  "",
		"# nothing\n---\n":                  "",
		"a: 123456789012345678901234567890": `{"a":123456789012345678901234567890}`,
		"\ufeffa: |\r\n  b\r\n  c\r\n":      `{"a":"b\nc\n"}`,
		utf16:                               `{"a":"é"}`,

		"{\n\t\"a\": [\"\\ud83d\\ude00\\/\", \"yes\", null, true, 1E3, -9007199254740993]}": `{"a":["😀/","yes",null,true,1000,-9007199254740993]}`,
	} {
		if got, err := ToJSON("f", []byte(in)); string(got) != want || err != nil {
			t.Errorf("%q: got %s, %v; want %s", in, got, err, want)
		}
	}
	if _, err := ToJSON("f", []byte("a: 1\n---\nb: 2")); err == nil || !strings.HasPrefix(err.Error(), "f:3: a second document") {
		t.Errorf("got %v", err)
	}
}

func object(name string) string {
	return fmt.Sprintf(`{"apiVersion":"v1","kind":"Pod","metadata":{"name":%q}}`, name)
}

func TestRead(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"in/a.yaml":     "---\n---\n# first\napiVersion: v1\nkind: Pod\nmetadata: {name: a}\n---\n" + object("b"),
		"in/b/c.json":   object("c") + object("d") + "\n\n" + object("e"),
		"in/list.yml":   "apiVersion: v1\nkind: List\nitems:\n- " + object("f") + "\n- apiVersion: v1\n  kind: PodList\n  items:\n  - metadata: {name: g}",
		"in/none.yaml":  "apiVersion: v1\nkind: List\nitems: []",
		"in/.hide.yaml": "[",
		"in/README.md":  "[",
		"named.txt":     object("h") + "\n---\n" + object("i"),
	} {
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, err := Read([]string{"in", "named.txt", "-"}, strings.NewReader(object("j")))
	if err != nil {
		t.Fatal(err)
	}
	var want []Document
	for i, source := range strings.Fields("in/a.yaml:4 in/a.yaml:8 in/b/c.json:1 in/b/c.json:1 in/b/c.json:3 in/list.yml:4 in/list.yml:8 named.txt:1 named.txt:3 stdin:1") {
		want = append(want, Document{source, []byte(object(string(rune('a' + i))))})
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestErrorsNameThePlaceAndNoValue(t *testing.T) {
	const head = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: s\n"
	bomb := "a0: &a0 [x, x]\n"
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for _, c := range [][2]string{
		{head + "---\n" + head + "data:\n  a: hunter2\n  'a': hunter2", `12: duplicate key "a", first on line 11`},
		{"{\"data\": {\n\"a\": \"hunter2\",\n\n\"a\": 1}}", `4: duplicate key "a", first on line 2`},
		{head + "  lables: {}", `5: unknown key "lables" in metadata`},
		{head + "  labels: {a: yes}", `5: metadata.labels["a"] must be a string`},
		{head + "  namespace: 12", "5: metadata.namespace must be a string"},
		{"kind: List\nitmes: []", `2: unknown key "itmes" in a list`},
		{"kind: List\nitems: hunter2", "2: items must be a list"},
		{"kind: Pod", "1: apiVersion is missing"},
		{"apiVersion: v1\nkind: Pod\nmetadata: {generateName: a}", "3: metadata.name is missing"},
		{"hunter2", "1: expected an object"},
		{head + "data: *hunter2", "5: an alias has no anchor"},
		{head + "data: !!int hunter2", "5: the value is not a valid !!int"},
		{head + "data: @hunter2", "5: invalid YAML"},
		{head + "data:\n\ta: hunter2", "6: invalid YAML"},
		{head + "data: {{ hunter2 }}", "5: a key must be text"},
		{head + "data: {<<: hunter2}", "5: << takes a map"},
		{head + "data: .inf", "5: JSON has no infinite"},
		{"{\"a\":\n \"hunter2\" \"b\"}", "2: invalid JSON at column 12"},
		{"{\"a\":\n \"hunter2\"", "2: invalid JSON: the file ends too early"},
		{"a: &a [*a]", "1: nested deeper than the limit"},
		{strings.Repeat(`{"a":`, 50000), "1: nested deeper than the limit"},
		{bomb, "17: aliases expand past the limit"},
	} {
		_, err := Read([]string{"-"}, strings.NewReader(c[0]))
		if err == nil || !strings.HasPrefix(err.Error(), "stdin:"+c[1]) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.200s\ngot %v\nwant %s", c[0], err, c[1])
		}
	}
}
