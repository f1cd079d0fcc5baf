package schema

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/token"
)

// maxEvaluated bounds the values of one document that are handed to CUE.
const maxEvaluated = 20_000

// evaluate has CUE finish what the checker left to it. The caller holds the lock.
func (d *document) evaluate(c *checker, data any) (any, []fault) {
	var b exprBuilder
	expr := b.expr(d.shape, data, false)
	if b.values > maxEvaluated {
		return nil, []fault{{nil, fmt.Sprintf("has more than %d values", maxEvaluated)}}
	}
	v := d.value.Unify(d.ctx.BuildExpr(expr))

	var faults []fault
	for _, f := range cueFaults(v.Validate(cue.Concrete(true)), len(d.value.Path().Selectors())) {
		i := slices.IndexFunc(c.hints, func(h fault) bool { return slices.Equal(h.path, f.path) })
		if i >= 0 {
			f.fault = c.hints[i]
		}
		faults = append(faults, f.fault)
	}
	if len(faults) > 0 {
		return nil, faults
	}
	for _, path := range c.ruled {
		faults = append(faults, brokenRules(path, path.in(v))...)
	}
	for _, path := range c.computed {
		data = replace(data, path, literal(path.in(v)))
	}
	return data, faults
}

// aboutField matches a message that starts with the field that it is about.
var aboutField = regexp.MustCompile(`^([\w.]+): (.*)$`)

// brokenRules evaluates a struct's #rules, which map messages to what must hold.
func brokenRules(path fieldPath, v cue.Value) (faults []fault) {
	v, _ = v.Default()
	rules := v.LookupPath(cue.MakePath(cue.Def(rulesField)))
	it, err := rules.Fields()
	if err == nil {
		err = rules.Err()
	}
	if err != nil {
		return []fault{{path, "the plugin's rules cannot be evaluated: " + sourceError(err).Error()}}
	}
	for it.Next() {
		f := fault{path, it.Selector().Unquoted()}
		if m := aboutField.FindStringSubmatch(f.message); m != nil {
			for step := range strings.SplitSeq(m[1], ".") {
				f.path = f.path.with(step)
			}
			f.message = m[2]
		}
		holds, err := it.Value().Bool()
		if err != nil {
			f.message = fmt.Sprintf("the plugin's rule %q cannot be evaluated: %s", f.message, cueFaults(err, 0)[0].message)
		}
		if !holds {
			faults = append(faults, f)
		}
	}
	return faults
}

// replace sets the value at path, whose parent exists.
func replace(data any, path fieldPath, value any) any {
	if len(path) == 0 {
		return value
	}
	switch data := data.(type) {
	case map[string]any:
		key, _ := path[0].(string)
		data[key] = replace(data[key], path[1:], value)
	case []any:
		i, _ := path[0].(int)
		data[i] = replace(data[i], path[1:], value)
	}
	return data
}

type exprBuilder struct{ values int }

// expr writes data as CUE. Unless whole is set it leaves out free-form entries:
// CUE remembers every key that it sees for as long as the process lives.
func (b *exprBuilder) expr(n *shape, data any, whole bool) ast.Expr {
	b.values++
	whole = whole || n.computed != "" || n.partial
	switch data := data.(type) {
	case bool:
		return ast.NewBool(data)
	case string:
		return ast.NewString(data)
	case json.Number:
		return numberExpr(string(data), kindOf(data) == cue.FloatKind, n.kind&cue.NumberKind == cue.FloatKind)
	case json.RawMessage: // a CRD that the host filled in
		return ast.NewStruct()
	case []any:
		items := n.items
		if items == nil {
			items = anything()
		}
		list := &ast.ListLit{}
		for _, item := range data {
			list.Elts = append(list.Elts, b.expr(items, item, whole))
		}
		return list
	case map[string]any:
		object := &ast.StructLit{}
		for _, key := range slices.Sorted(maps.Keys(data)) {
			inner := n.fields[key].shape
			switch {
			case inner != nil:
			case n.values != nil:
				inner = n.values
			case whole || n.minSize > 0:
				inner = anything()
			default:
				continue
			}
			object.Elts = append(object.Elts, &ast.Field{Label: ast.NewString(key), Value: b.expr(inner, data[key], whole)})
		}
		return object
	}
	return ast.NewNull()
}

func numberExpr(text string, isFloat, wantFloat bool) ast.Expr {
	if digits, negative := strings.CutPrefix(text, "-"); negative {
		return &ast.UnaryExpr{Op: token.SUB, X: numberExpr(digits, isFloat, wantFloat)}
	}
	switch {
	case isFloat:
		return ast.NewLit(token.FLOAT, text)
	case wantFloat:
		return ast.NewLit(token.FLOAT, text+".0")
	}
	return ast.NewLit(token.INT, text)
}
