package manifest

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

type valueKind int

const (
	kindNull    valueKind = iota
	kindLiteral           // a number or a boolean
	kindString
	kindList
	kindMap
)

// value is JSON that remembers its line. In a map, that is its key's line.
type value struct {
	kind   valueKind
	line   int
	text   string
	items  []*value
	fields map[string]*value
}

func (v *value) isNull() bool { return v == nil || v.kind == kindNull }

func (v *value) stringAt(key string) string {
	if field := v.fields[key]; field != nil && field.kind == kindString {
		return field.text
	}
	return ""
}

func (v *value) appendJSON(out []byte) []byte {
	switch v.kind {
	case kindLiteral:
		return append(out, v.text...)
	case kindString:
		return appendQuoted(out, v.text)
	case kindList:
		out = append(out, '[')
		for i, item := range v.items {
			if i > 0 {
				out = append(out, ',')
			}
			out = item.appendJSON(out)
		}
		return append(out, ']')
	case kindMap:
		out = append(out, '{')
		for i, key := range slices.Sorted(maps.Keys(v.fields)) {
			if i > 0 {
				out = append(out, ',')
			}
			out = v.fields[key].appendJSON(append(appendQuoted(out, key), ':'))
		}
		return append(out, '}')
	default:
		return append(out, "null"...)
	}
}

func appendQuoted(out []byte, s string) []byte {
	// Only !!binary gives invalid UTF-8, which is replaced, as kubectl does.
	out, _ = jsontext.AppendQuote(out, s)
	return out
}

// resolver turns YAML nodes into values: it expands aliases and merge keys,
// refuses duplicate keys and gives scalars their types.
type resolver struct {
	file    string
	alias   *yaml.Node // the outermost one being expanded
	aliased int
}

func (r *resolver) resolve(n *yaml.Node, depth int) (*value, error) {
	if depth > maxDepth {
		return nil, errorAt(r.file, n.Line, "%v", errTooDeep)
	}
	if r.alias != nil {
		if r.aliased += valueCost + len(n.Value); r.aliased > maxAliased {
			return nil, errorAt(r.file, r.alias.Line, "aliases expand past the limit of %d MiB", maxAliased>>20)
		}
	}
	switch n.Kind {
	case yaml.AliasNode:
		if r.alias == nil {
			r.alias = n
			defer func() { r.alias = nil }()
		}
		return r.resolve(n.Alias, depth)
	case yaml.MappingNode:
		return r.mapping(n, depth)
	case yaml.SequenceNode:
		list := &value{kind: kindList, line: n.Line}
		for _, child := range n.Content {
			item, err := r.resolve(child, depth+1)
			if err != nil {
				return nil, err
			}
			list.items = append(list.items, item)
		}
		return list, nil
	default:
		return r.scalar(n)
	}
}

func (r *resolver) mapping(n *yaml.Node, depth int) (*value, error) {
	m := &value{kind: kindMap, line: n.Line, fields: make(map[string]*value, len(n.Content)/2)}
	var merged []*value
	for pair := range slices.Chunk(n.Content, 2) {
		line := pair[0].Line
		key, err := r.resolve(pair[0], depth+1)
		if err != nil {
			return nil, err
		}
		if key.kind != kindString && key.kind != kindLiteral {
			return nil, errorAt(r.file, line, "a key must be text, not null, a list or a map (as in an unrendered {{ template }})")
		}
		field, err := r.resolve(pair[1], depth+1)
		if err != nil {
			return nil, err
		}
		field.line = line
		switch first := m.fields[key.text]; {
		case pair[0].Tag == "!!merge" && field.kind == kindList:
			merged = append(merged, field.items...)
		case pair[0].Tag == "!!merge":
			merged = append(merged, field)
		case first != nil:
			return nil, errorAt(r.file, line, "duplicate key %q, first on line %d", key.text, first.line)
		default:
			m.fields[key.text] = field
		}
	}
	for _, source := range merged {
		if source.kind != kindMap {
			return nil, errorAt(r.file, source.line, "<< takes a map or a list of maps")
		}
		for key, field := range source.fields {
			if m.fields[key] == nil {
				m.fields[key] = field
			}
		}
	}
	return m, nil
}

var (
	decimal = regexp.MustCompile(`^-?[1-9][0-9]*$`)
	// kubectl reads YAML 1.1, which has more booleans than the parser's 1.2.
	booleans = map[string]bool{
		"y": true, "Y": true, "yes": true, "Yes": true, "YES": true,
		"on": true, "On": true, "ON": true, "true": true, "True": true, "TRUE": true,
		"n": false, "N": false, "no": false, "No": false, "NO": false,
		"off": false, "Off": false, "OFF": false, "false": false, "False": false, "FALSE": false,
	}
)

func (r *resolver) scalar(n *yaml.Node) (*value, error) {
	v := &value{kind: kindString, line: n.Line, text: n.Value}
	tag := n.ShortTag()
	truth, isBool := booleans[n.Value]
	switch {
	case tag == "!!null":
		v.kind = kindNull
	case isBool && (n.Style == 0 || tag == "!!bool"):
		v.kind, v.text = kindLiteral, strconv.FormatBool(truth)
	case (tag == "!!int" || tag == "!!float") && decimal.MatchString(n.Value):
		v.kind = kindLiteral
	case tag == "!!int" || tag == "!!float" || tag == "!!bool" || tag == "!!binary":
		// These errors would quote the text, so they are replaced.
		var decoded any
		if n.Decode(&decoded) != nil {
			return nil, errorAt(r.file, n.Line, "the value is not a valid %s", tag)
		}
		if text, ok := decoded.(string); ok {
			v.text = text
			break
		}
		number, err := json.Marshal(decoded)
		if err != nil {
			return nil, errorAt(r.file, n.Line, "JSON has no infinite or undefined numbers: if the value is text, put it in quotes")
		}
		v.kind, v.text = kindLiteral, string(number)
	}
	return v, nil
}
