// Package schema evaluates a plugin's CUE: it generates the manifest and the
// CRDs, and validates and defaults configuration, specs and merged documents.
package schema

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/cuecontext"
)

// Limits on a document.
const (
	maxBytes  = 3 << 20 // what an API server takes in one request
	maxDepth  = 100
	maxDigits = 100
)

// cacheBytes bounds the results that a Schema remembers.
const cacheBytes = 2 << 20

// Schema is a plugin's compiled CUE. It is safe for concurrent use.
type Schema struct {
	// mu guards every use of CUE, and definitions.
	mu             sync.Mutex
	ctx            *cue.Context
	root           cue.Value
	interdependent [][]string
	definitions    map[string]*document

	// Shapes are read on first use, so that a plugin without work costs little.
	config func() (*document, error)
	specs  map[kindID]func() (*document, error)

	cache cache
}

type kindID struct{ apiVersion, kind string }

// document is the schema of one whole input.
type document struct {
	ctx   *cue.Context
	value cue.Value
	shape *shape
}

// Compile evaluates a plugin's sources.
func Compile(src Sources) (*Schema, error) {
	if err := src.Check(); err != nil {
		return nil, err
	}
	ctx := cuecontext.New()
	root, files, err := src.evaluate(ctx, ".")
	if err != nil {
		return nil, err
	}
	s := &Schema{
		ctx:            ctx,
		root:           root,
		interdependent: interdependent(files),
		definitions:    map[string]*document{},
		specs:          map[kindID]func() (*document, error){},
	}
	config := lookup(root, "config")
	if !config.Exists() {
		config = ctx.CompileString("{}")
	}
	s.config = s.lazily(config)
	for _, list := range []string{"parents", "crds", "places"} {
		for _, entry := range elements(lookup(root, list)) {
			kind, ok := kindIn(entry)
			if spec := lookup(kind, "spec"); ok && spec.Exists() {
				s.specs[idOf(kind)] = s.lazily(spec)
			}
		}
	}
	return s, nil
}

func (s *Schema) lazily(v cue.Value) func() (*document, error) {
	return sync.OnceValues(func() (*document, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.document(v)
	})
}

// document reads a schema. The caller holds the lock.
func (s *Schema) document(v cue.Value) (*document, error) {
	// Passing through a definition closes every struct that has no "...".
	closed := s.ctx.CompileString("in: _, #closed: in, out: #closed").FillPath(cue.ParsePath("in"), v)
	d := &document{ctx: s.ctx, value: lookup(closed, "out")}
	r := reader{interdependent: s.interdependent, crdOf: s.crd}
	d.shape = r.read(v)
	return d, joinLines(r.problems, "\n")
}

// Config validates and defaults the plugin's configuration. Nil means that none
// was given. Paths in an error start below the plugin's key.
func (s *Schema) Config(config []byte) ([]byte, error) {
	d, err := s.config()
	if err != nil {
		return nil, err
	}
	data, err := parse(config)
	if err != nil {
		return nil, err
	}
	out, _, err := s.validate(d, nil, data, checker{strictNulls: true})
	return out, err
}

// Spec validates and defaults an object's spec, which is nil if absent. The
// spec of a kind that the plugin has no schema for is returned as it is.
func (s *Schema) Spec(apiVersion, kind string, spec []byte) ([]byte, error) {
	load, ok := s.specs[kindID{apiVersion, kind}]
	if !ok {
		return spec, nil
	}
	d, err := load()
	if err != nil {
		return nil, err
	}
	key := cacheKey{d, sha256.Sum256(spec)}
	if r, ok := s.cache.get(key); ok {
		return bytes.Clone(r.out), r.err
	}
	data, err := parse(spec)
	if err != nil {
		return nil, fmt.Errorf("spec: %w", err)
	}
	out, evaluated, err := s.validate(d, fieldPath{"spec"}, data, checker{})
	if evaluated { // anything else is as cheap to repeat as to remember
		s.cache.put(key, result{bytes.Clone(out), err})
	}
	return out, err
}

// validate also reports whether it had to evaluate CUE.
func (s *Schema) validate(d *document, root fieldPath, data any, c checker) (out []byte, evaluated bool, err error) {
	if data == nil {
		data = map[string]any{}
	}
	data = c.check(d.shape, data)
	faults := c.faults
	if evaluated = len(faults) == 0 && (c.partial || len(c.ruled)+len(c.computed) > 0); evaluated {
		s.mu.Lock()
		defer s.mu.Unlock()
		data, faults = d.evaluate(&c, data)
	}
	if len(faults) > 0 {
		return nil, evaluated, report(root, faults)
	}
	return encode(data), evaluated, nil
}

var (
	errTooLarge = fmt.Errorf("is larger than %d MiB", maxBytes>>20)
	errTooDeep  = fmt.Errorf("is nested more than %d levels deep", maxDepth)
)

// parse decodes JSON within the limits. No input gives nil.
func parse(text []byte) (any, error) {
	if len(text) == 0 {
		return nil, nil
	}
	if len(text) > maxBytes {
		return nil, errTooLarge
	}
	data, err := decode(text)
	if err != nil {
		return nil, fmt.Errorf("is not valid JSON: %w", err)
	}
	return data, measure(data, 0)
}

func measure(data any, depth int) (err error) {
	if depth > maxDepth {
		return errTooDeep
	}
	switch data := data.(type) {
	case json.Number:
		if _, err := data.Float64(); err != nil || len(data) > maxDigits {
			return errors.New("has a number that is too large or too long")
		}
	case []any:
		for _, item := range data {
			if err := measure(item, depth+1); err != nil {
				return err
			}
		}
	case map[string]any:
		// The same error whatever the order of the keys.
		for _, value := range data {
			if e := measure(value, depth+1); e != nil && !errors.Is(err, errTooDeep) {
				err = e
			}
		}
	}
	return err
}

type cacheKey struct {
	document *document
	content  [sha256.Size]byte
}

type result struct {
	out []byte
	err error
}

// cache remembers results, and starts afresh when it is full.
type cache struct {
	mu      sync.Mutex
	results map[cacheKey]result
	size    int
}

func (c *cache) get(key cacheKey) (result, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r, ok := c.results[key]
	return r, ok
}

func (c *cache) put(key cacheKey, r result) {
	const overhead = 128
	size := overhead + len(r.out)
	if r.err != nil {
		size += len(r.err.Error())
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.results == nil || c.size+size > cacheBytes {
		c.results, c.size = map[cacheKey]result{}, 0
	}
	c.results[key] = r
	c.size += size
}

func lookup(v cue.Value, name string) cue.Value { return fieldPath{name}.in(v) }

func elements(list cue.Value) (values []cue.Value) {
	for it, _ := list.List(); it.Next(); { // what is no list has no elements
		values = append(values, it.Value())
	}
	return values
}

// kindIn finds the #Kind that an entry of parents, crds or places is or holds.
func kindIn(entry cue.Value) (cue.Value, bool) {
	if inner := lookup(entry, "kind"); inner.IncompleteKind() == cue.StructKind {
		return inner, true
	}
	return entry, lookup(entry, "plural").Exists() || lookup(entry, "version").Exists() || lookup(entry, "spec").Exists()
}

func idOf(kind cue.Value) kindID {
	text := func(name string) string { s, _ := lookup(kind, name).String(); return s }
	return kindID{text("group") + "/" + text("version"), text("kind")}
}
