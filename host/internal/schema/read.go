package schema

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/token"
)

// Fields of a schema that the host gives a meaning to.
const (
	rulesField = "#rules"
	crdField   = "#crdOf"
)

// reader turns CUE values into shapes.
type reader struct {
	interdependent [][]string
	// crdOf generates the CRD of a kind.
	crdOf func(cue.Value) (json.RawMessage, error)

	enclosing []token.Pos
	problems  []string
}

func (r *reader) problem(n *shape, format string, args ...any) {
	r.problems = append(r.problems, n.where+": "+fmt.Sprintf(format, args...))
}

// terms is a value taken apart at "&" and at references.
type terms struct {
	leaves []cue.Value
	// named holds the value and those it refers to, which carry comments and attributes.
	named []cue.Value
}

func (t *terms) add(v cue.Value, depth int) {
	op, args := v.Expr()
	switch {
	case depth > maxDepth: // a reference cycle
	case op == cue.AndOp:
		for _, arg := range args {
			t.add(arg, depth+1)
		}
		return
	case op == cue.SelectorOp || op == cue.IndexOp:
		if target := cue.Dereference(v); target != v && target.Source() != nil {
			t.named = append(t.named, target)
			t.add(target, depth+1)
			return
		}
	case op == cue.NoOp && len(args) == 1 && args[0] != v: // the default left out
		t.add(args[0], depth+1)
		return
	case op == cue.NoOp && v.IncompleteKind() == cue.TopKind:
		return
	}
	t.leaves = append(t.leaves, v)
}

func (r *reader) read(v cue.Value) *shape {
	n := &shape{kind: v.IncompleteKind(), maxSize: -1, where: where(v.Pos())}
	if pos := v.Pos(); len(r.enclosing) > maxDepth || pos.IsValid() && count(r.enclosing, pos) > 1 {
		n.kind, n.open, n.computed = cue.TopKind, true, "it is recursive"
		return n
	}
	r.enclosing = append(r.enclosing, v.Pos())
	defer func() { r.enclosing = r.enclosing[:len(r.enclosing)-1] }()

	t := terms{named: []cue.Value{v}}
	t.add(v, 0)
	// CUE reports a list or struct that lacks a minimum size as an error, for now.
	if n.kind == cue.BottomKind {
		n.kind = cue.TopKind
		for _, leaf := range t.leaves {
			if k := leaf.IncompleteKind(); k != cue.BottomKind {
				n.kind &= k
			} else if op, _ := leaf.Expr(); op == cue.NoOp {
				n.kind &= cue.StructKind
			}
		}
		if n.kind != cue.ListKind && n.kind != cue.StructKind {
			n.kind, n.open, n.computed = cue.TopKind, true, "it cannot be evaluated on its own: "+fmt.Sprint(v.Err())
			return n
		}
	}

	choice := slices.ContainsFunc(t.leaves, func(leaf cue.Value) bool { op, _ := leaf.Expr(); return op == cue.OrOp })
	switch {
	case n.kind == cue.TopKind:
		n.open, n.partial = true, len(t.leaves) > 0
	case n.kind&(cue.StructKind|cue.ListKind) == 0:
		r.scalar(n, v.Eval())
		t.followChoices()
	case choice:
		r.choice(n, v, t.leaves)
	case n.kind == cue.ListKind:
		r.list(n, t.leaves)
	case n.kind == cue.StructKind:
		r.object(n, v, t.leaves)
	default:
		n.open, n.partial = true, true
	}
	if d, explicit := v.Default(); explicit || n.kind != cue.StructKind {
		if d.Validate(cue.Concrete(true)) == nil {
			n.fallback, _ = d.MarshalJSON() // concrete values marshal
		}
	}
	r.annotate(n, t.named)
	return n
}

func count(positions []token.Pos, pos token.Pos) (n int) {
	for _, p := range positions {
		if p == pos {
			n++
		}
	}
	return n
}

// followChoices also names the definitions behind `*"x" | #Name`.
func (t *terms) followChoices() {
	for _, leaf := range t.leaves {
		if op, args := leaf.Expr(); op == cue.OrOp {
			if args = slices.DeleteFunc(args, cue.Value.IsConcrete); len(args) == 1 {
				var inner terms
				inner.add(args[0], 0)
				t.named = append(t.named, inner.named...)
			}
		}
	}
}

// scalar reads an evaluated value that is neither a list nor a struct.
func (r *reader) scalar(n *shape, v cue.Value) {
	op, args := v.Expr()
	switch {
	case v.IsConcrete():
		n.enum = []any{literal(v)}
	case op == cue.OrOp:
		n.kind &^= cue.NullKind // a null counts as absent
		args = slices.DeleteFunc(args, cue.Value.IsNull)
		if len(args) == 1 {
			r.scalar(n, args[0].Eval())
			return
		}
		open := slices.ContainsFunc(args, func(arg cue.Value) bool { return !arg.IsConcrete() })
		for _, arg := range args {
			if !open {
				n.enum = append(n.enum, literal(arg))
				continue
			}
			branch := &shape{kind: arg.IncompleteKind(), maxSize: -1}
			r.scalar(branch, arg.Eval())
			n.anyOf, n.partial = append(n.anyOf, branch), n.partial || branch.partial
		}
	case op == cue.AndOp:
		for _, arg := range args {
			r.scalar(n, arg.Eval())
		}
	case op == cue.NoOp:
		if _, defaulted := v.Default(); defaulted && len(args) == 1 {
			r.scalar(n, args[0].Eval())
		}
	default:
		r.constraint(n, op, args)
	}
}

func literal(v cue.Value) any {
	data, _ := v.MarshalJSON() // a value that is not concrete gives nil
	value, _ := decode(data)
	return value
}

// constraint reads a bound or a call such as strings.MaxRunes(63).
func (r *reader) constraint(n *shape, op cue.Op, args []cue.Value) {
	if len(args) == 0 {
		n.partial = true
		return
	}
	operand := literal(args[len(args)-1])
	number, isNumber := operand.(json.Number)
	size, _ := number.Int64()
	switch op {
	case cue.RegexMatchOp, cue.NotRegexMatchOp:
		re, err := regexp.Compile(fmt.Sprint(operand))
		if err != nil {
			r.problem(n, "%v", err)
			return
		}
		n.patterns = append(n.patterns, pattern{re, op == cue.NotRegexMatchOp})
	case cue.NotEqualOp:
		if operand == "" {
			n.minSize = max(n.minSize, 1)
		} else {
			n.excluded = append(n.excluded, operand)
		}
	case cue.LessThanOp, cue.LessThanEqualOp, cue.GreaterThanOp, cue.GreaterThanEqualOp:
		if isNumber {
			n.bounds = append(n.bounds, bound{op, number})
		} else {
			n.partial = true
		}
	case cue.CallOp:
		switch strings.TrimSuffix(fmt.Sprint(args[0]), "()") {
		case "strings.MinRunes", "list.MinItems", "struct.MinFields":
			n.minSize = max(n.minSize, int(size))
		case "strings.MaxRunes", "list.MaxItems", "struct.MaxFields":
			if n.maxSize < 0 || int(size) < n.maxSize {
				n.maxSize = int(size)
			}
		case "time.Time":
			n.format, n.partial = "date-time", true
		default:
			n.partial = true
		}
	default:
		n.partial = true
	}
}

// choice reads a disjunction with a list or a struct in it. One such branch,
// beside a default or a null, is the usual case.
func (r *reader) choice(n *shape, v cue.Value, leaves []cue.Value) {
	_, branches := leaves[0].Expr()
	branches = slices.DeleteFunc(branches, cue.Value.IsNull)
	if d, _ := v.Default(); len(leaves) == 1 && len(branches) == 2 && d.Validate(cue.Concrete(true)) == nil {
		for i, branch := range branches {
			if !equal(literal(branch), literal(d)) {
				continue
			}
			if other := r.read(branches[1-i]); other.accepts(literal(d)) {
				other.where = n.where
				*n = *other
				return
			}
		}
	}
	if len(leaves) == 1 && len(branches) == 1 {
		*n = *r.read(branches[0])
		return
	}
	n.kind, n.open, n.computed = cue.TopKind, true, "it is a choice between lists or structs"
}

func (r *reader) list(n *shape, leaves []cue.Value) {
	var items cue.Value
	for _, leaf := range leaves {
		if op, args := leaf.Expr(); op != cue.NoOp {
			r.constraint(n, op, args)
			continue
		}
		rest := leaf.LookupPath(cue.MakePath(cue.AnyIndex))
		fixed := 0
		for it, _ := leaf.List(); it.Next(); {
			fixed++
		}
		n.minSize, n.partial = max(n.minSize, fixed), n.partial || fixed > 0 || !rest.Exists()
		switch {
		case !rest.Exists():
		case items.Exists():
			items = items.Unify(rest)
		default:
			items = rest
		}
	}
	n.items = anything()
	if items.Exists() {
		n.items = r.read(items)
	}
}

func (r *reader) object(n *shape, v cue.Value, leaves []cue.Value) {
	if kind := v.LookupPath(cue.MakePath(cue.Def(crdField))); kind.Exists() && r.crdOf != nil {
		var err error
		if n.crd, err = r.crdOf(kind); err != nil {
			r.problems = append(r.problems, err.Error())
		}
		return
	}
	for _, leaf := range leaves {
		if op, args := leaf.Expr(); op != cue.NoOp {
			r.constraint(n, op, args)
		}
	}
	it, err := v.Fields(cue.Optional(true), cue.Patterns(true), cue.Definitions(true))
	if err != nil {
		n.open, n.computed = true, "it cannot be evaluated on its own: "+err.Error()
		return
	}
	n.fields = map[string]field{}
	for it.Next() {
		switch sel := it.Selector(); {
		case sel.ConstraintType() == cue.PatternConstraint:
			if n.values != nil {
				n.computed = "it has several patterns for its keys"
			}
			n.keys, n.values = r.read(sel.Pattern()), r.read(it.Value())
		case sel.IsDefinition():
			n.rules = n.rules || sel.String() == rulesField
		default:
			n.fields[sel.Unquoted()] = field{
				shape:    r.read(it.Value()),
				optional: sel.ConstraintType() == cue.OptionalConstraint,
				required: sel.ConstraintType() == cue.RequiredConstraint,
			}
		}
	}
	n.open = n.values == nil && v.Allows(cue.AnyString) && slices.ContainsFunc(leaves, func(leaf cue.Value) bool {
		return leaf.LookupPath(cue.MakePath(cue.AnyString)).Exists()
	})
	for _, labels := range r.interdependent {
		if !slices.ContainsFunc(labels, func(label string) bool { return n.fields[label].shape == nil }) {
			n.computed = "its fields depend on one another"
		}
	}
}

// annotate reads comments and @tenon attributes. The nearest one wins.
func (r *reader) annotate(n *shape, named []cue.Value) {
	for _, v := range slices.Backward(named) {
		if docs := v.Doc(); len(docs) > 0 {
			n.doc = strings.Join(strings.Fields(docs[len(docs)-1].Text()), " ")
		}
		for _, attr := range v.Attributes(cue.ValueAttr) {
			if attr.Name() == "tenon" {
				r.attribute(n, attr)
			}
		}
	}
}

func (r *reader) attribute(n *shape, attr cue.Attribute) {
	addRule := func(rule celRule) {
		if !slices.Contains(n.cel, rule) {
			n.cel = append(n.cel, rule)
		}
	}
	for i := range attr.NumArgs() {
		switch key, value := attr.Arg(i); {
		case key == "want":
			n.want = value
		case key == "format":
			n.format = value
		case key == "immutable":
			addRule(celRule{"self == oldSelf", "cannot be changed"})
		case key == "cel":
			message, _, _ := attr.Lookup(0, "message")
			addRule(celRule{value, message})
		case key == "message":
		case key == "atomic":
			n.atomic = n.kind == cue.StructKind // lists are atomic anyway
		case key == "listSet" && n.items != nil && n.items.kind&(cue.StructKind|cue.ListKind) == 0:
			n.listType = "set"
		case key == "listMap" && n.items != nil:
			n.listType, n.listKeys = "map", strings.Split(value, "+")
			for _, name := range n.listKeys {
				f, ok := n.items.fields[name]
				if !ok || f.optional || f.kind&(cue.StructKind|cue.ListKind) != 0 {
					r.problem(n, "@tenon(listMap): %q is not a required or defaulted scalar field of the items", name)
				}
			}
		default:
			r.problem(n, "@tenon(%s) does not apply: there are want, format, immutable, cel with message, atomic, listSet (on a list of scalars) and listMap (on a list of structs)", key)
		}
	}
}
