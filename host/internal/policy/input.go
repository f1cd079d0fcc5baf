package policy

import (
	"fmt"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/tidwall/gjson"
)

// input holds the fields of one question. A []byte is JSON.
type input map[string]any

// build converts the selected fields of a question and of the subject.
func (a *Asker) build(in input, selected *selection) (*ast.Term, error) {
	object := ast.NewObject()
	for key, value := range in {
		if part := selected.field(key); part != nil {
			if term := convert(value, part); term != nil {
				object.Insert(ast.InternedTerm(key), term)
			}
		}
	}
	for _, key := range [...]string{"plugin", "home", "now", "config", "parent", "namespace"} {
		if selected.field(key) == nil {
			continue
		}
		term, converted := a.shared[key]
		if !converted {
			value, err := a.subject.field(key)
			if err != nil {
				return nil, fmt.Errorf("read input.%s: %w", key, err)
			}
			if a.shared == nil {
				a.shared = map[string]*ast.Term{}
			}
			term = convert(value, a.needs.input.field(key))
			a.shared[key] = term
		}
		if term != nil {
			object.Insert(ast.InternedTerm(key), term)
		}
	}
	return ast.NewTerm(object), nil
}

func (s *Subject) field(key string) (any, error) {
	switch key {
	case "plugin":
		return s.Plugin, nil
	case "home":
		return s.Home, nil
	case "now":
		return s.Now.UTC().Format(time.RFC3339), nil
	case "config":
		if len(s.Config) == 0 {
			return []byte("{}"), nil
		}
		return s.Config, nil
	case "parent":
		return s.Parent, nil
	}
	if s.Namespace == nil {
		return []byte(nil), nil
	}
	return s.Namespace()
}

// convert returns nil for absent JSON: null would count as true in a rule.
func convert(value any, selected *selection) *ast.Term {
	text, isJSON := value.([]byte)
	if !isJSON {
		return ast.NewTerm(ast.MustInterfaceToValue(value))
	}
	parsed := gjson.ParseBytes(text)
	if parsed.Type == gjson.Null {
		return nil
	}
	term := convertJSON(parsed, selected)
	if object, ok := term.Value.(ast.Object); ok && parsed.Get("kind").Str == "Secret" && parsed.Get("apiVersion").Str == "v1" {
		emptyValues(object, "data")
		emptyValues(object, "stringData")
	}
	return term
}

// emptyValues keeps a Secret's values from rules, whatever the caller passed.
func emptyValues(secret ast.Object, field string) {
	key := ast.InternedTerm(field)
	if term := secret.Get(key); term != nil {
		emptied := ast.NewObject()
		if data, ok := term.Value.(ast.Object); ok {
			data.Foreach(func(name, _ *ast.Term) { emptied.Insert(name, ast.InternedTerm("")) })
		}
		secret.Insert(key, ast.NewTerm(emptied))
	}
}

func convertJSON(value gjson.Result, selected *selection) *ast.Term {
	switch {
	case value.Type == gjson.String:
		return ast.StringTerm(value.Str)
	case value.Type == gjson.Number:
		return ast.NewTerm(ast.Number(value.Raw))
	case value.IsBool():
		return ast.InternedTerm(value.Bool())
	case value.IsArray():
		var items []*ast.Term
		value.ForEach(func(_, item gjson.Result) bool {
			items = append(items, convertJSON(item, everything))
			return true
		})
		return ast.ArrayTerm(items...)
	case value.IsObject():
		var fields [][2]*ast.Term
		value.ForEach(func(key, field gjson.Result) bool {
			if part := selected.field(key.Str); part != nil {
				fields = append(fields, ast.Item(ast.InternedTerm(key.Str), convertJSON(field, part)))
			}
			return true
		})
		return ast.ObjectTerm(fields...)
	}
	return ast.NullTerm()
}
