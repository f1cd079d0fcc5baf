package schema

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"cuelang.org/go/cue"
)

// checker checks one document against a shape, and defaults it in place.
type checker struct {
	// strictNulls refuses the nulls that an API server would prune from a map,
	// since in a configuration they are an entry left unfinished.
	strictNulls bool

	path   fieldPath
	faults []fault

	// What is left for CUE.
	partial  bool
	ruled    []fieldPath
	computed []fieldPath
	// hints are faults inside computed values. They only lend CUE their words.
	hints   []fault
	hinting bool
}

func (c *checker) fail(format string, args ...any) {
	f := fault{slices.Clone(c.path), fmt.Sprintf(format, args...)}
	if c.hinting {
		c.hints = append(c.hints, f)
	} else {
		c.faults = append(c.faults, f)
	}
}

func (c *checker) enter(step any) { c.path = append(c.path, step) }
func (c *checker) leave()         { c.path = c.path[:len(c.path)-1] }

func (n *shape) accepts(v any) bool {
	var c checker
	c.check(n, v)
	return len(c.faults) == 0
}

// check returns v with its defaults.
func (c *checker) check(n *shape, v any) any {
	if n.computed != "" && !c.hinting {
		c.computed = append(c.computed, slices.Clone(c.path))
		c.hinting = true
		defer func() { c.hinting = false }()
	}
	c.partial = c.partial || n.partial
	if number, ok := v.(json.Number); ok && n.kind&cue.NumberKind == cue.IntKind {
		v = asInteger(number)
	}
	switch {
	case n.crd != nil:
		c.fail("cannot be set: the plugin supplies it")
		return v
	case n.enum != nil:
		if !slices.ContainsFunc(n.enum, func(e any) bool { return equal(e, v) }) {
			c.fail("%s is not one of %s", show(v), showAll(n.enum))
		}
		return v
	case n.kind&kindOf(v) == 0:
		c.fail("%s is not %s", show(v), kindName(n.kind))
		return v
	case n.anyOf != nil:
		c.anyOf(n, v)
		return v
	case slices.ContainsFunc(n.excluded, func(e any) bool { return equal(e, v) }):
		c.fail("%s is not allowed", show(v))
	}
	switch v := v.(type) {
	case string:
		c.text(n, v)
	case json.Number:
		c.number(n, v)
	case []any:
		c.list(n, v)
	case map[string]any:
		c.object(n, v)
	}
	return v
}

// anyOf explains a failure by the last branch that takes such a value at all.
func (c *checker) anyOf(n *shape, v any) {
	var message string
	var literals []any
	for _, branch := range n.anyOf {
		worded := *branch
		worded.want = n.want
		var try checker
		if try.check(&worded, v); len(try.faults) == 0 {
			return
		}
		literals = append(literals, branch.enum...)
		if branch.enum == nil && branch.kind&kindOf(v) != 0 {
			message = try.faults[0].message
		}
	}
	switch {
	case message == "":
		c.fail("%s is not one of %s", show(v), showAll(literals))
	case len(literals) > 0:
		c.fail("%s (also allowed: %s)", message, showAll(literals))
	default:
		c.fail("%s", message)
	}
}

func (c *checker) text(n *shape, s string) {
	if n.want != "" && s == "" && n.minSize > 0 {
		c.fail(`"" is not %s`, n.want)
		return
	}
	if !c.size(n, utf8.RuneCountInString(s), "characters") {
		return
	}
	for _, p := range n.patterns {
		switch {
		case p.MatchString(s) != p.negated:
			continue
		case n.want != "":
			c.fail("%s is not %s", show(s), n.want)
		case p.negated:
			c.fail("%s must not match %s", show(s), p)
		default:
			c.fail("%s does not match %s", show(s), p)
		}
		return
	}
}

func (c *checker) size(n *shape, size int, unit string) bool {
	switch {
	case size == 0 && n.minSize == 1:
		c.fail("must not be empty")
	case size < n.minSize:
		c.fail("needs at least %d %s, has %d", n.minSize, unit, size)
	case n.maxSize >= 0 && size > n.maxSize:
		c.fail("may have at most %d %s, has %d", n.maxSize, unit, size)
	default:
		return true
	}
	return false
}

func (c *checker) number(n *shape, v json.Number) {
	if _, err := v.Int64(); err != nil && n.kind&cue.NumberKind == cue.IntKind {
		c.fail("%s does not fit in 64 bits", show(v))
		return
	}
	for _, b := range n.bounds {
		switch order := compare(v, b.limit); {
		case b.op == cue.GreaterThanEqualOp && order < 0:
			c.fail("%s is less than the minimum, %s", show(v), b.limit)
		case b.op == cue.LessThanEqualOp && order > 0:
			c.fail("%s is more than the maximum, %s", show(v), b.limit)
		case b.op == cue.GreaterThanOp && order <= 0:
			c.fail("%s is not more than %s", show(v), b.limit)
		case b.op == cue.LessThanOp && order >= 0:
			c.fail("%s is not less than %s", show(v), b.limit)
		}
	}
}

func (c *checker) list(n *shape, list []any) {
	c.size(n, len(list), "items")
	if n.items == nil {
		return
	}
	seen := map[string]int{}
	for i := range list {
		c.enter(i)
		list[i] = c.check(n.items, list[i])
		if id := n.identity(list[i]); id != "" {
			if first, ok := seen[id]; ok {
				c.fail("repeats item %d (%s)", first, shorten(id, 80))
			} else {
				seen[id] = i
			}
		}
		c.leave()
	}
}

// identity is what must differ between the items of a set or a map list.
func (n *shape) identity(item any) string {
	if n.listType == "set" {
		return string(encode(item))
	}
	object, _ := item.(map[string]any)
	var parts []string
	for _, key := range n.listKeys {
		if value, ok := object[key]; ok {
			parts = append(parts, key+" "+string(encode(value)))
		}
	}
	return strings.Join(parts, ", ")
}

func (c *checker) object(n *shape, object map[string]any) {
	if n.rules {
		c.ruled = append(c.ruled, slices.Clone(c.path))
	}
	for key, value := range object {
		f, declared := n.fields[key]
		c.enter(key)
		switch {
		case !declared && n.open:
		case value == nil && (declared || !c.strictNulls):
			delete(object, key)
		case declared:
			object[key] = c.check(f.shape, value)
		case n.values != nil:
			c.check(n.keys, key)
			object[key] = c.check(n.values, value)
		default:
			c.fail("unknown field")
		}
		c.leave()
	}
	for key, f := range n.fields {
		if _, given := object[key]; given || f.optional {
			continue
		}
		c.enter(key)
		switch {
		case f.required:
			c.fail("required")
		case f.crd != nil:
			object[key] = f.crd
		case f.fallback != nil:
			if value, _ := decode(f.fallback); value != nil && !c.hinting {
				object[key] = c.check(f.shape, value)
			}
		case f.kind == cue.StructKind:
			object[key] = c.check(f.shape, map[string]any{})
		case f.computed != "" && !c.hinting:
			c.computed = append(c.computed, slices.Clone(c.path))
		default:
			c.fail("required")
		}
		c.leave()
	}
	c.size(n, len(object), "fields")
}

// kindOf counts a whole number as a float too, as JSON does.
func kindOf(v any) cue.Kind {
	switch v := v.(type) {
	case bool:
		return cue.BoolKind
	case string:
		return cue.StringKind
	case json.Number:
		if strings.ContainsAny(string(v), ".eE") {
			return cue.FloatKind
		}
		return cue.NumberKind
	case []any:
		return cue.ListKind
	case map[string]any:
		return cue.StructKind
	}
	return cue.NullKind
}

func kindName(k cue.Kind) string {
	if k&cue.FloatKind != 0 {
		k &^= cue.IntKind
	}
	var names []string
	for kind, name := range map[cue.Kind]string{
		cue.BoolKind: "true or false", cue.IntKind: "an integer", cue.FloatKind: "a number",
		cue.StringKind: "a string", cue.BytesKind: "bytes", cue.ListKind: "a list", cue.StructKind: "an object",
	} {
		if k&kind != 0 {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return strings.Join(names, " or ")
}

// asInteger rewrites 3.0 and 1e3 as integers, as an API server does.
func asInteger(n json.Number) json.Number {
	if kindOf(n) != cue.FloatKind {
		return n
	}
	if f, err := n.Float64(); err == nil && f == math.Trunc(f) && math.Abs(f) < 1<<53 {
		return json.Number(strconv.FormatInt(int64(f), 10))
	}
	return n
}

// compare orders numbers without rounding them to float64.
func compare(a, b json.Number) int {
	parse := func(n json.Number) *big.Float {
		f, _, err := big.ParseFloat(string(n), 10, 256, big.ToNearestEven)
		if err != nil {
			return new(big.Float) // measure refuses numbers that would get here
		}
		return f
	}
	return parse(a).Cmp(parse(b))
}

func equal(a, b any) bool {
	if x, ok := a.(json.Number); ok {
		y, ok := b.(json.Number)
		return ok && compare(x, y) == 0
	}
	return reflect.DeepEqual(a, b)
}

// decode keeps numbers as they are written.
func decode(data []byte) (v any, err error) {
	d := json.NewDecoder(bytes.NewReader(data))
	d.UseNumber()
	if err := d.Decode(&v); err != nil {
		return nil, err
	}
	if len(bytes.TrimSpace(data[d.InputOffset():])) > 0 {
		return nil, fmt.Errorf("unexpected text after byte %d", d.InputOffset())
	}
	return v, nil
}

// encode sorts keys. It is only given what decode and this package made.
func encode(v any) []byte {
	var b bytes.Buffer
	e := json.NewEncoder(&b)
	e.SetEscapeHTML(false)
	_ = e.Encode(v)
	return bytes.TrimSuffix(b.Bytes(), []byte("\n"))
}
