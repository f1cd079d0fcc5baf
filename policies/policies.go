// Package policies holds the Rego that is built into Tenon, and the JSON
// schemas of the inputs that rules get.
package policies

import (
	"embed"
	"io/fs"
	"strings"
)

//go:embed *.rego schemas/*.json
var files embed.FS

// Defaults returns the built-in Rego files by name, without their tests.
func Defaults() map[string][]byte {
	defaults := map[string][]byte{}
	names, _ := fs.Glob(files, "*.rego") // the pattern is valid
	for _, name := range names {
		if !strings.HasSuffix(name, "_test.rego") {
			defaults[name], _ = files.ReadFile(name) // embedded, so readable
		}
	}
	return defaults
}

// InputSchema returns the schema for "schedule", "cleanup", "apply" or
// "access", and nil for any other name.
func InputSchema(decision string) []byte {
	schema, _ := files.ReadFile("schemas/" + decision + ".json")
	return schema
}
