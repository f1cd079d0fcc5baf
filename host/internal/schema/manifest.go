package schema

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/cuecontext"

	"github.com/tenon/tenon/schemas"
)

type object = map[string]any

// builtin reads a definition of the host's own tenon package.
func builtin(name string) (*shape, error) {
	src := Sources{}
	if err := src.add(schemas.FS, "tenon", importPrefix); err != nil {
		return nil, err
	}
	pkg, _, err := src.evaluate(cuecontext.New(), importPrefix+"tenon")
	if err != nil {
		return nil, err
	}
	var r reader
	return r.read(pkg.LookupPath(cue.MakePath(cue.Def(name)))), joinLines(r.problems, "\n")
}

// Manifest checks all of a plugin's CUE and returns its manifest as JSON,
// CRDs included, without the ABI version.
func (s *Schema) Manifest() ([]byte, error) {
	config, err := s.config()
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()

	m, err := checkSource(s.root, "#Plugin", func(path fieldPath, v cue.Value) (any, bool) {
		if len(path) == 1 && path[0] == "config" {
			return nil, true
		}
		if len(path) != 2 || !slices.Contains([]any{"parents", "crds", "places"}, path[0]) {
			return nil, false
		}
		kind, ok := kindIn(v)
		if !ok {
			return nil, false
		}
		id, entry := idOf(kind), object{}
		if kind != v {
			entry, _ = plain(v, nil, func(p fieldPath, _ cue.Value) (any, bool) { return nil, len(p) == 1 && p[0] == "kind" }).(object)
		}
		entry["kind"] = id.kind
		switch path[0] {
		case "parents":
			entry["apiVersion"] = id.apiVersion
		case "places":
			entry["group"], _, _ = strings.Cut(id.apiVersion, "/")
		}
		return entry, true
	})
	// A faulty kind explains the faults of the entries that name it.
	if err := s.checkKinds(); err != nil {
		return nil, err
	}
	if err != nil {
		return nil, err
	}

	var problems []string
	fail := func(path fieldPath, format string, args ...any) {
		problems = append(problems, locate(s.root, fault{path, fmt.Sprintf(format, args...)}))
	}
	checkHome := func(path fieldPath, entry object) {
		if home, ok := entry["home"].(string); ok && config.shape.at(home) == nil {
			fail(path.with("home"), "config has no field %s", home)
		}
	}
	defined := map[kindID]cue.Value{}
	for i, entry := range objects(m["crds"]) {
		path := fieldPath{"crds", i}
		kind, ok := kindIn(path.in(s.root))
		if !ok {
			fail(path, "needs a tenon.#Kind, not a name")
			continue
		}
		if entry["object"], err = s.crd(kind); err != nil {
			return nil, err
		}
		delete(entry, "kind")
		defined[idOf(kind)] = kind
		checkHome(path, entry)
	}
	for i, entry := range objects(m["parents"]) {
		path := fieldPath{"parents", i}
		if entry["apiVersion"] == nil {
			fail(path.with("apiVersion"), "required when kind is a name")
		}
		if entry["finalizer"] == nil {
			entry["finalizer"] = fmt.Sprint("tenon.dev/", m["name"])
		}
		checkHome(path, entry)
		if kind, ok := defined[kindID{fmt.Sprint(entry["apiVersion"]), fmt.Sprint(entry["kind"])}]; ok {
			if problem := s.statusProblem(lookup(kind, "status"), entry); problem != "" {
				fail(path, "%s", problem)
			}
		}
	}
	return encode(m), joinLines(problems, "\n")
}

// checkKinds reads every kind and definition now, so that none fails at run time.
func (s *Schema) checkKinds() error {
	for _, list := range []string{"parents", "crds", "places"} {
		for _, entry := range elements(lookup(s.root, list)) {
			kind, ok := kindIn(entry)
			if !ok {
				continue
			}
			if _, err := kindData(kind); err != nil {
				return err
			}
			if spec := lookup(kind, "spec"); spec.Exists() {
				if _, err := s.document(spec); err != nil {
					return err
				}
			}
		}
	}
	it, err := s.root.Fields(cue.Definitions(true))
	for err == nil && it.Next() {
		if it.Selector().IsDefinition() {
			_, err = s.document(it.Value())
		}
	}
	return err
}

// statusProblem says why the API server would drop or refuse what the host
// writes to a parent's status.
func (s *Schema) statusProblem(status cue.Value, parent object) string {
	if parent["status"] == "none" {
		return ""
	}
	const remedy = `: embed tenon.#Status in it, or set the parent's status to "none"`
	if !status.Exists() {
		return "the kind has no status" + remedy
	}
	d, err := s.document(status)
	if err != nil {
		return err.Error()
	}
	if parent["status"] == "host" && !d.shape.open && (d.shape.at("conditions") == nil || d.shape.at("observedGeneration") == nil) {
		return "the kind's status lacks conditions or observedGeneration" + remedy
	}
	initial, _ := decode(encode(parent["initialStatus"]))
	if initial == nil {
		initial = object{}
	}
	var c checker
	c.check(d.shape, initial)
	c.faults = slices.DeleteFunc(c.faults, func(f fault) bool {
		return len(f.path) == 1 && (f.path[0] == "conditions" || f.path[0] == "observedGeneration")
	})
	if err := report(fieldPath{"initialStatus"}, c.faults); err != nil {
		return err.Error()
	}
	return ""
}

// at finds the field at a dotted path.
func (n *shape) at(path string) *shape {
	for name := range strings.SplitSeq(path, ".") {
		if n = n.fields[name].shape; n == nil {
			break
		}
	}
	return n
}

func objects(list any) (found []object) {
	items, _ := list.([]any)
	for _, item := range items {
		if o, ok := item.(object); ok {
			found = append(found, o)
		}
	}
	return found
}

// kindData returns what a #Kind says besides its schemas.
func kindData(kind cue.Value) (object, error) {
	return checkSource(kind, "#Kind", func(path fieldPath, _ cue.Value) (any, bool) {
		return nil, len(path) == 1 && (path[0] == "spec" || path[0] == "status")
	})
}

// substitute gives the data for a value that is not plain data. Nil leaves it out.
type substitute func(fieldPath, cue.Value) (any, bool)

// checkSource checks and defaults data in a plugin's CUE against a builtin definition.
func checkSource(v cue.Value, definition string, instead substitute) (object, error) {
	n, err := builtin(definition)
	if err != nil {
		return nil, err
	}
	var c checker
	data, _ := c.check(n, plain(v, nil, func(path fieldPath, v cue.Value) (any, bool) {
		if data, ok := instead(path, v); ok {
			return data, true
		}
		if d, _ := v.Default(); !d.IsConcrete() || d.Err() != nil {
			c.faults = append(c.faults, fault{path, "needs a value, not " + shorten(strings.Join(strings.Fields(fmt.Sprint(v)), " "), 80)})
			return nil, true
		}
		return nil, false
	})).(object)
	var lines []string
	seen := map[string]bool{}
	for _, f := range c.faults {
		if !seen[f.path.String()] {
			seen[f.path.String()] = true
			lines = append(lines, locate(v, f))
		}
	}
	return data, joinLines(lines, "\n")
}

func plain(v cue.Value, path fieldPath, instead substitute) any {
	if data, ok := instead(path, v); ok {
		return data
	}
	switch v, _ = v.Default(); v.Kind() {
	case cue.StructKind:
		data := object{}
		it, err := v.Fields()
		for err == nil && it.Next() {
			key := it.Selector().Unquoted()
			if value := plain(it.Value(), path.with(key), instead); value != nil {
				data[key] = value
			}
		}
		return data
	case cue.ListKind:
		data := []any{}
		for i, item := range elements(v) {
			data = append(data, plain(item, path.with(i), instead))
		}
		return data
	}
	return literal(v)
}

// locate words a fault with the line of its field, or of the nearest one that exists.
func locate(v cue.Value, f fault) string {
	place := mainFile
	for i := range len(f.path) + 1 {
		at := f.path[:i].in(v)
		if !at.Exists() || i == 0 && len(v.Path().Selectors()) == 0 {
			continue
		}
		_, conjuncts := at.Expr()
		for _, candidate := range append(conjuncts, at) {
			if name := candidate.Pos().Filename(); name != "" && !strings.HasPrefix(name, importPrefix) {
				place = where(candidate.Pos())
			}
		}
	}
	if root := v.Path().String(); root != "" {
		return place + ": " + root + "." + f.String()
	}
	return place + ": " + f.String()
}

// crd generates the definition of a #Kind. The caller holds the lock.
func (s *Schema) crd(kind cue.Value) (json.RawMessage, error) {
	k, err := kindData(kind)
	if err != nil {
		return nil, err
	}
	parts := map[string]*shape{}
	for _, name := range []string{"spec", "status"} {
		if v := lookup(kind, name); v.Exists() {
			r := reader{interdependent: s.interdependent}
			parts[name] = r.read(v)
			if err := joinLines(r.problems, "\n"); err != nil {
				return nil, err
			}
		}
	}
	return generateCRD(k, parts)
}
