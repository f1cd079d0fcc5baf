package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"cuelang.org/go/cue"
	"go.yaml.in/yaml/v3"

	"github.com/tenon/tenon/sdk/abi"
)

// maxKeys bounds one YAML mapping, whose check for repeated keys is quadratic.
const maxKeys = 5000

// Merge lays YAML or JSON documents over one another: later layers win, maps
// merge, lists replace and null removes. The definition then validates and
// defaults the result.
func (s *Schema) Merge(m abi.Merge) ([]byte, error) {
	d, err := s.definition(m.Definition)
	if err != nil {
		return nil, err
	}
	var merged any
	size := 0
	for _, layer := range m.Layers {
		if size += len(layer.Text); size > maxBytes {
			return nil, fmt.Errorf("%s: with the layers before it, %w", layer.Name, errTooLarge)
		}
		data, err := layerData(layer)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", layer.Name, err)
		}
		if data != nil {
			merged = overlay(merged, data)
		}
	}
	out, _, err := s.validate(d, nil, merged, checker{})
	return out, err
}

func (s *Schema) definition(name string) (*document, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if d, ok := s.definitions[name]; ok {
		return d, nil
	}
	// Looking the name up would make CUE remember it, whatever it is.
	it, err := s.root.Fields(cue.Definitions(true))
	for err == nil && it.Next() {
		if it.Selector().IsDefinition() && it.Selector().String() == name {
			d, err := s.document(it.Value())
			if err == nil {
				s.definitions[name] = d
			}
			return d, err
		}
	}
	return nil, fmt.Errorf("the plugin's CUE has no top-level definition %s", show(name))
}

func layerData(layer abi.Layer) (any, error) {
	text := []byte(strings.TrimPrefix(layer.Text, "\ufeff"))
	if !json.Valid(text) {
		var err error
		if text, err = yamlToJSON(string(text)); err != nil {
			return nil, err
		}
	}
	data, err := parse(text)
	if err != nil {
		return nil, err
	}
	var path fieldPath
	for _, key := range layer.Path {
		object, ok := data.(map[string]any)
		if !ok && data != nil {
			return nil, errors.New(fault{path, show(data) + " is not an object"}.String())
		}
		data, path = object[key], path.with(key)
	}
	return data, nil
}

func yamlToJSON(text string) ([]byte, error) {
	var data any
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var node yaml.Node
		var next any
		err := decoder.Decode(&node)
		if errors.Is(err, io.EOF) {
			return json.Marshal(data)
		}
		if err == nil {
			err = keepText(&node, 0)
		}
		if err == nil {
			err = node.Decode(&next)
		}
		switch {
		case err != nil:
			return nil, errors.New(shorten(strings.Join(strings.Fields(err.Error()), " "), 240))
		case next != nil && data != nil:
			return nil, fmt.Errorf("line %d: more than one YAML document", node.Line)
		case next != nil:
			data = next
		}
	}
}

// keepText stops keys and dates from being read as anything but strings.
func keepText(node *yaml.Node, depth int) error {
	if depth > maxDepth+1 {
		return errTooDeep
	}
	mapping := node.Kind == yaml.MappingNode
	if mapping && len(node.Content) > 2*maxKeys {
		return fmt.Errorf("line %d: a mapping has more than %d keys", node.Line, maxKeys)
	}
	for i, child := range node.Content {
		isKey := mapping && i%2 == 0
		if child.Kind == yaml.ScalarNode && (isKey && child.Tag != "!!merge" || child.Tag == "!!timestamp") {
			child.Tag = "!!str"
		}
		if err := keepText(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// overlay applies a JSON merge patch (RFC 7386) to decoded values.
func overlay(base, patch any) any {
	changes, ok := patch.(map[string]any)
	if !ok {
		return patch
	}
	object, ok := base.(map[string]any)
	if !ok {
		object = map[string]any{}
	}
	for key, value := range changes {
		if value == nil {
			delete(object, key)
		} else {
			object[key] = overlay(object[key], value)
		}
	}
	return object
}
