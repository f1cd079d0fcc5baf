// Package policies holds the Rego that is built into Tenon, and the JSON
// schemas of the inputs that rules get.
package policies

import (
	"embed"
	"io/fs"
	"maps"
	"path"
	"strings"
)

//go:embed *.rego schemas/*.json starter/*.rego
var files embed.FS

// Defaults returns the built-in Rego files by name, without their tests.
func Defaults() map[string][]byte {
	defaults := read("*.rego")
	maps.DeleteFunc(defaults, func(name string, _ []byte) bool { return strings.HasSuffix(name, "_test.rego") })
	return defaults
}

// Starter returns a first policy and its test, by name.
func Starter() map[string][]byte { return read("starter/*.rego") }

// InputSchema returns the schema for "schedule", "cleanup", "apply" or
// "access", and nil for any other name.
func InputSchema(decision string) []byte {
	schema, _ := files.ReadFile("schemas/" + decision + ".json")
	return schema
}

func read(pattern string) map[string][]byte {
	found := map[string][]byte{}
	names, _ := fs.Glob(files, pattern) // the patterns are valid
	for _, name := range names {
		found[path.Base(name)], _ = files.ReadFile(name) // embedded, so readable
	}
	return found
}
