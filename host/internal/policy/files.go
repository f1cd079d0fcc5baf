package policy

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tenon/tenon/host/internal/manifest"
)

// Limits on a folder of policies.
const (
	maxFiles     = 2000
	maxFileSize  = 4 << 20
	maxTotalSize = 32 << 20
)

var dataExtensions = []string{".json", ".yaml", ".yml"}

// Files holds Rego (.rego) and data (.json, .yaml, .yml) by slash path.
type Files map[string][]byte

// ReadDir reads the Rego and data under dir, which may be a mounted ConfigMap.
func ReadDir(dir string) (Files, error) {
	paths, err := manifest.Find(dir, append([]string{".rego"}, dataExtensions...)...)
	if err != nil {
		return nil, err
	}
	if len(paths) > maxFiles {
		return nil, fmt.Errorf("%s: more than the limit of %d policy files", dir, maxFiles)
	}
	files, total := Files{}, 0
	for _, file := range paths {
		data, err := manifest.ReadFile(file, maxFileSize)
		if err != nil {
			return nil, err
		}
		if total += len(data); total > maxTotalSize {
			return nil, fmt.Errorf("%s: policies are larger than the limit of %d MiB", dir, maxTotalSize>>20)
		}
		name, err := filepath.Rel(dir, file)
		if err != nil {
			return nil, err
		}
		files[filepath.ToSlash(name)] = data
	}
	return files, nil
}

func isRego(name string) bool { return strings.EqualFold(path.Ext(name), ".rego") }
func isTest(name string) bool { return strings.HasSuffix(name, "_test.rego") }

// loadData merges the data files as OPA does: a file's keys go under the path
// of its folder.
func loadData(files Files) (map[string]any, error) {
	root := map[string]any{}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if isRego(name) {
			continue
		}
		if !slices.Contains(dataExtensions, strings.ToLower(path.Ext(name))) {
			return nil, fmt.Errorf("%s: a policy file's name ends in .rego, .json, .yaml or .yml", name)
		}
		text, err := manifest.ToJSON(name, files[name])
		if err != nil {
			return nil, err
		}
		if text == nil {
			continue
		}
		var data map[string]any
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		if decoder.Decode(&data) != nil {
			return nil, fmt.Errorf("%s:1: a data file must hold a map", name)
		}
		for dir := path.Dir(name); dir != path.Dir(dir); dir = path.Dir(dir) {
			data = map[string]any{path.Base(dir): data}
		}
		if _, found := data["tenon"]; found {
			return nil, fmt.Errorf("%s: data.tenon is for rules: use another key or folder", name)
		}
		if err := merge(root, data, "data"); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return root, nil
}

func merge(into, from map[string]any, at string) error {
	for _, key := range slices.Sorted(maps.Keys(from)) {
		old, taken := into[key]
		if !taken {
			into[key] = from[key]
			continue
		}
		a, _ := old.(map[string]any)
		b, _ := from[key].(map[string]any)
		if a == nil || b == nil {
			return fmt.Errorf("another file sets %s.%s too", at, key)
		}
		if err := merge(a, b, at+"."+key); err != nil {
			return err
		}
	}
	return nil
}
