// Package secret turns a plugin's description of a Secret into its values.
// Nothing that it returns in an error holds a value.
package secret

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/sdk/abi"
)

const (
	maxDepth  = 32
	maxRandom = 4096
	// A Secret holds 1 MiB at most.
	maxMade = 8 << 20
	// Redacted stands for each value of a Secret that is printed.
	Redacted = "REDACTED"
)

// ErrMissing is for a source that may yet arrive.
var ErrMissing = errors.New("is missing")

// IsRedacted reports whether a Secret's data is that of one that was printed.
func IsRedacted(data map[string][]byte) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(data)), func(value []byte) bool { return string(value) == Redacted })
}

// Resolver resolves the values of one Secret.
type Resolver struct {
	// Sources holds the data of each Secret that is drawn on.
	Sources map[abi.Ref]map[string][]byte
	// Tokens holds a token for each that is described, by TokenID.
	Tokens map[string]Token
	// Current is the data of the Secret as it stands. Random values stay as they are there.
	Current map[string][]byte
	// Simulated gives a placeholder for a random value, and for any part of a redacted one.
	Simulated bool

	// made counts the bytes drawn on and produced, which a short description can multiply.
	made int
}

// Walk calls visit for every value and leaf, with what the Secret now holds in its place.
func Walk(data map[string]abi.Value, current map[string][]byte, visit func(v abi.Value, held string) error) error {
	for _, key := range slices.Sorted(maps.Keys(data)) {
		if err := walk(data[key], held(data[key], current[key]), 0, visit); err != nil {
			return fmt.Errorf("key %q: %w", key, err)
		}
	}
	return nil
}

func walk(v abi.Value, current any, depth int, visit func(abi.Value, string) error) error {
	if depth > maxDepth {
		return fmt.Errorf("it is nested over %d deep", maxDepth)
	}
	if v.Random < 0 || v.Random > maxRandom {
		return fmt.Errorf("a random value has 1 to %d characters", maxRandom)
	}
	text, _ := current.(string)
	err := visit(v, text)
	if v.Base64 != nil {
		err = errors.Join(err, walk(*v.Base64, unwrap(*v.Base64, current), depth+1, visit))
	}
	for _, key := range slices.Sorted(maps.Keys(v.Map)) {
		err = errors.Join(err, walk(v.Map[key], step(current, key), depth+1, visit))
	}
	for i, item := range v.List {
		err = errors.Join(err, walk(item, step(current, strconv.Itoa(i)), depth+1, visit))
	}
	return err
}

// Resolve returns the Secret's data. Walk must have accepted the description.
func (r *Resolver) Resolve(data map[string]abi.Value) (map[string][]byte, error) {
	resolved := make(map[string][]byte, len(data))
	r.made = 0
	for _, key := range slices.Sorted(maps.Keys(data)) {
		value, err := r.value(data[key], held(data[key], r.Current[key]))
		if err == nil && value != nil {
			resolved[key], err = text(value)
		}
		if err != nil {
			return nil, err
		}
	}
	return resolved, nil
}

// value returns a string or a document, or nil for an optional value that is absent.
func (r *Resolver) value(v abi.Value, current any) (any, error) {
	value, err := r.unbounded(v, current)
	if text, ok := value.(string); ok {
		r.made += len(text)
	}
	if r.made > maxMade {
		return nil, fmt.Errorf("its values would take over %d MiB to make", maxMade>>20)
	}
	return value, err
}

func (r *Resolver) unbounded(v abi.Value, current any) (any, error) {
	switch {
	case v.Raw != nil:
		return string(v.Raw), nil
	case v.From != nil && r.Simulated && string(r.Sources[v.From.Secret][v.From.Key]) == Redacted:
		return Redacted, nil
	case v.From != nil:
		r.made += len(r.Sources[v.From.Secret][v.From.Key])
		return lookUp(*v.From, r.Sources[v.From.Secret])
	case v.Token != nil:
		return r.Tokens[TokenID(*v.Token)].part(v.Token.Part), nil
	case v.Random > 0:
		if kept, _ := current.(string); kept != "" {
			return kept, nil
		}
		if r.Simulated {
			return fmt.Sprintf("<%d random characters>", v.Random), nil
		}
		var random string
		for len(random) < v.Random {
			random += rand.Text()
		}
		return random[:v.Random], nil
	case v.Base64 != nil:
		inner, err := r.value(*v.Base64, unwrap(*v.Base64, current))
		if inner == nil || err != nil {
			return nil, err
		}
		plain, err := text(inner)
		return base64.StdEncoding.EncodeToString(plain), err
	case v.Map != nil:
		fields := map[string]any{}
		for _, key := range slices.Sorted(maps.Keys(v.Map)) {
			field, err := r.value(v.Map[key], step(current, key))
			if err != nil {
				return nil, err
			}
			if field != nil {
				fields[key] = field
			}
		}
		return fields, nil
	case v.List != nil:
		items := make([]any, len(v.List))
		for i, item := range v.List {
			var err error
			if items[i], err = r.value(item, step(current, strconv.Itoa(i))); err != nil {
				return nil, err
			}
		}
		return items, nil
	}
	var literal any
	if kjson.Unmarshal(v.Literal, &literal) != nil {
		return nil, errors.New("a value has no source")
	}
	return literal, nil
}

func lookUp(from abi.SecretKey, data map[string][]byte) (any, error) {
	whole, ok := data[from.Key]
	var value any = string(whole)
	switch {
	case !ok && from.Optional && data != nil && len(from.Path) == 0:
		return nil, nil
	case !ok:
		return nil, fmt.Errorf("key %q of %s %w", from.Key, from.Secret, ErrMissing)
	case len(from.Path) > 0:
		value = parse(whole)
	}
	for _, name := range from.Path {
		value = step(value, name)
	}
	if value == nil && !from.Optional {
		return nil, fmt.Errorf("%q in key %q of %s %w", from.Path, from.Key, from.Secret, ErrMissing)
	}
	return value, nil
}

func step(document any, name string) any {
	if name == "$cluster" || name == "$user" {
		part := name[1:]
		context, _ := step(document, "current-context").(string)
		entry, _ := step(step(named(step(document, "contexts"), context), "context"), part).(string)
		return step(named(step(document, part+"s"), entry), part)
	}
	switch document := document.(type) {
	case map[string]any:
		return document[name]
	case []any:
		if i, err := strconv.Atoi(name); err == nil && i >= 0 && i < len(document) {
			return document[i]
		}
	}
	return named(document, name)
}

func named(list any, name string) any {
	items, _ := list.([]any)
	for _, item := range items {
		if fields, _ := item.(map[string]any); fields["name"] == name {
			return item
		}
	}
	return nil
}

// held is what stored bytes amount to, for a value of that shape.
func held(v abi.Value, stored []byte) any {
	if v.Map != nil || v.List != nil {
		return parse(stored)
	}
	return string(stored)
}

func unwrap(inner abi.Value, current any) any {
	encoded, _ := current.(string)
	plain, _ := base64.StdEncoding.DecodeString(encoded) // what does not decode holds nothing
	return held(inner, plain)
}

// parse returns nil for what is not YAML: the parser's error would quote it.
func parse(data []byte) (document any) {
	if converted, err := yaml.YAMLToJSON(data); err != nil || kjson.Unmarshal(converted, &document) != nil {
		return nil
	}
	return document
}

func text(value any) ([]byte, error) {
	switch value := value.(type) {
	case string:
		return []byte(value), nil
	case map[string]any, []any:
		document, err := yaml.Marshal(value)
		if err != nil {
			return nil, errors.New("a document cannot be written as YAML")
		}
		return document, nil
	}
	return object.Encode(value), nil
}
