// Package manifest reads the files that kubectl takes, as JSON.
package manifest

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
)

// Document is one Kubernetes object.
type Document struct {
	// Source is where the object starts, as "file:line".
	Source string
	JSON   []byte
}

// Read returns the objects in files, in folders and, for "-", on stdin. Lists
// are flattened and empty documents skipped. A folder is read without the files
// in except, such as the configuration that lies beside the objects.
func Read(paths []string, stdin io.Reader, except ...string) ([]Document, error) {
	var docs []Document
	for _, path := range paths {
		files := []string{path}
		if info, err := os.Stat(path); path != "-" && err == nil && info.IsDir() {
			if files, err = Find(path, ".yaml", ".yml", ".json"); err != nil {
				return nil, err
			}
			for _, skipped := range except {
				files = slices.DeleteFunc(files, func(file string) bool { return sameFile(file, skipped) })
			}
		}
		for _, file := range files {
			found, err := readObjects(file, stdin)
			if err != nil {
				return nil, err
			}
			docs = append(docs, found...)
		}
	}
	return docs, nil
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// ToJSON converts one YAML or JSON document. It returns nil for an empty one.
func ToJSON(name string, data []byte) ([]byte, error) {
	values, err := parse(name, data)
	switch {
	case err != nil || len(values) == 0:
		return nil, err
	case len(values) > 1:
		return nil, errorAt(name, values[1].line, "a second document starts here, and the file may hold only one")
	}
	return values[0].appendJSON(nil), nil
}

func readObjects(name string, stdin io.Reader) ([]Document, error) {
	var data []byte
	var err error
	if name == "-" {
		name = "stdin"
		data, err = readAll(name, stdin, maxFileSize)
	} else {
		data, err = ReadFile(name, maxFileSize)
	}
	if err != nil {
		return nil, err
	}
	return Parse(name, data)
}

// Parse returns the objects in the file with that name.
func Parse(name string, data []byte) ([]Document, error) {
	values, err := parse(name, data)
	if err != nil {
		return nil, err
	}
	return objects(name, values)
}

// objects checks each value and replaces each list with its items.
func objects(file string, values []*value) ([]Document, error) {
	var docs []Document
	for _, v := range values {
		if !isList(v) {
			if err := checkObject(file, v); err != nil {
				return nil, err
			}
			docs = append(docs, Document{Source: fmt.Sprintf("%s:%d", file, v.line), JSON: v.appendJSON(nil)})
			continue
		}
		items, err := listItems(file, v)
		if err != nil {
			return nil, err
		}
		found, err := objects(file, items)
		if err != nil {
			return nil, err
		}
		docs = append(docs, found...)
	}
	return docs, nil
}

func isList(v *value) bool {
	kind := v.stringAt("kind")
	return kind == "List" || strings.HasSuffix(kind, "List") && v.fields["items"] != nil
}

func listItems(file string, list *value) ([]*value, error) {
	if err := checkKeys(file, list, "a list", []string{"apiVersion", "kind", "metadata", "items"}); err != nil {
		return nil, err
	}
	items := list.fields["items"]
	if items.isNull() {
		return nil, nil
	}
	if items.kind != kindList {
		return nil, errorAt(file, items.line, "items must be a list")
	}
	// The API server leaves the type off the items of a typed list.
	if kind := strings.TrimSuffix(list.stringAt("kind"), "List"); kind != "" {
		for _, item := range items.items {
			if item.kind == kindMap && item.fields["kind"] == nil && item.fields["apiVersion"] == nil {
				item.fields["kind"] = &value{kind: kindString, line: item.line, text: kind}
				item.fields["apiVersion"] = &value{kind: kindString, line: list.line, text: list.stringAt("apiVersion")}
			}
		}
	}
	return items.items, nil
}

var metadataKeys = []string{
	"name", "generateName", "namespace", "labels", "annotations", "finalizers", "ownerReferences",
	"uid", "resourceVersion", "generation", "selfLink", "managedFields",
	"creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds",
}

func checkObject(file string, v *value) error {
	if v.kind != kindMap {
		return errorAt(file, v.line, "expected an object with apiVersion, kind and metadata")
	}
	if err := requireString(file, v, "", "apiVersion"); err != nil {
		return err
	}
	if err := requireString(file, v, "", "kind"); err != nil {
		return err
	}
	meta := v.fields["metadata"]
	if meta == nil {
		return errorAt(file, v.line, "metadata.name is missing")
	}
	if err := checkKeys(file, meta, "metadata", metadataKeys); err != nil {
		return err
	}
	if err := requireString(file, meta, "metadata.", "name"); err != nil {
		return err
	}
	return errors.Join(
		checkString(file, meta.fields["namespace"], "metadata.namespace"),
		checkStringMap(file, meta.fields["labels"], "metadata.labels"),
		checkStringMap(file, meta.fields["annotations"], "metadata.annotations"),
	)
}

func checkKeys(file string, v *value, where string, known []string) error {
	for _, key := range slices.Sorted(maps.Keys(v.fields)) {
		if !slices.Contains(known, key) {
			return errorAt(file, v.fields[key].line, "unknown key %q in %s", key, where)
		}
	}
	return nil
}

func requireString(file string, v *value, prefix, key string) error {
	if err := checkString(file, v.fields[key], prefix+key); err != nil {
		return err
	}
	if v.stringAt(key) == "" {
		return errorAt(file, v.line, "%s is missing", prefix+key)
	}
	return nil
}

func checkString(file string, v *value, path string) error {
	if v.isNull() || v.kind == kindString {
		return nil
	}
	return errorAt(file, v.line, "%s must be a string: put it in quotes", path)
}

func checkStringMap(file string, v *value, path string) error {
	if v.isNull() {
		return nil
	}
	if v.kind != kindMap {
		return errorAt(file, v.line, "%s must be a map", path)
	}
	for _, key := range slices.Sorted(maps.Keys(v.fields)) {
		if err := checkString(file, v.fields[key], fmt.Sprintf("%s[%q]", path, key)); err != nil {
			return err
		}
	}
	return nil
}

func errorAt(file string, line int, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", file, line, fmt.Sprintf(format, args...))
}
