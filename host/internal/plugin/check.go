package plugin

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// The most that a manifest may ask for, as in schemas/tenon.
const (
	maxFuel      = 100_000_000_000
	maxMemoryMiB = 1024
	maxSeconds   = 120
)

var (
	versionSyntax    = regexp.MustCompile(`^[0-9A-Za-z][-+.0-9A-Za-z]{0,63}$`)
	configKeySyntax  = regexp.MustCompile(`^([A-Za-z][-A-Za-z0-9]{0,62})?$`)
	apiVersionSyntax = regexp.MustCompile(`^([a-z0-9][-a-z0-9.]*/)?v[0-9][a-z0-9]*$`)
	groupSyntax      = regexp.MustCompile(`^[-a-z0-9.]*$`)
	kindSyntax       = regexp.MustCompile(`^[A-Z][A-Za-z0-9]*$`)
	homeSyntax       = regexp.MustCompile(`^([^.]+(\.[^.]+)*)?$`)
	groupPattern     = regexp.MustCompile(`^[-a-z0-9.*]*$`)
	kindPattern      = regexp.MustCompile(`^[A-Z*][A-Za-z0-9*]*$`)
)

// definition is the part of a CRD that names what it defines.
type definition struct {
	APIVersion, Kind string
	Metadata         struct{ Name string }
	Spec             struct {
		Group, Scope string
		Names        struct{ Kind, Plural string }
		Versions     []struct{ Name string }
	}
}

type faults []string

func (f *faults) unless(ok bool, field, format string, args ...any) {
	if !ok {
		*f = append(*f, field+": "+fmt.Sprintf(format, args...))
	}
}

func (f *faults) match(syntax *regexp.Regexp, field, value, want string) {
	f.unless(syntax.MatchString(value), field, "%.80q is not %s", value, want)
}

func oneOf[T ~string](f *faults, field string, value T, allowed ...T) {
	f.unless(slices.Contains(allowed, value), field, "%.80q is not one of %q", value, allowed)
}

// check trusts nothing, since any tool can write a manifest.
func (m *Manifest) check() error {
	var f faults
	f.unless(len(validation.IsDNS1123Label(m.Name)) == 0, "name", "%.80q is not a name of lower-case letters, digits and inner dashes", m.Name)
	f.match(versionSyntax, "version", m.Version, "a version such as 1.2.0")
	f.match(configKeySyntax, "configKey", m.ConfigKey, "a word such as myPlugin")
	f.unless(m.Name != "connections", "name", `"connections" is the host's key in the configuration`)
	f.unless(m.ConfigKey != "connections", "configKey", `"connections" is the host's key in the configuration`)
	m.checkParents(&f)
	m.checkCRDs(&f)
	for i, g := range m.Grants {
		at := fmt.Sprintf("grants[%d]", i)
		f.unless(len(g.Verbs) > 0 && len(g.Kinds) > 0 && len(g.Targets) > 0, at, "needs verbs, kinds and targets")
		f.match(groupPattern, at+".group", g.Group, "an API group without a version")
		for _, verb := range g.Verbs {
			oneOf(&f, at+".verbs", verb, Read, Write, Delete, Token, Reveal)
		}
		for _, kind := range g.Kinds {
			f.match(kindPattern, at+".kinds", kind, "a kind or a pattern")
		}
		for _, target := range g.Targets {
			oneOf(&f, at+".targets", target, "parent", "host", "connection", "secret", "kcp")
		}
	}
	for i, p := range m.Places {
		f.match(groupSyntax, fmt.Sprintf("places[%d].group", i), p.Group, "an API group")
		f.match(kindSyntax, fmt.Sprintf("places[%d].kind", i), p.Kind, "a kind")
	}
	limit := func(name string, value, most int64) {
		f.unless(value >= 1 && value <= most, "limits."+name, "%d is not between 1 and %d", value, most)
	}
	limit("fuel", m.Limits.Fuel, maxFuel)
	limit("memoryMiB", int64(m.Limits.MemoryMiB), maxMemoryMiB)
	limit("seconds", int64(m.Limits.Seconds), maxSeconds)

	const shown = 10
	if len(f) > shown {
		f = append(f[:shown], fmt.Sprintf("and %d more", len(f)-shown))
	}
	if len(f) > 0 {
		return errors.New(strings.Join(f, "; "))
	}
	return nil
}

func (m *Manifest) checkParents(f *faults) {
	f.unless(len(m.Parents) > 0, "parents", "must not be empty")
	seen := map[[3]string]bool{}
	for i, p := range m.Parents {
		at := fmt.Sprintf("parents[%d]", i)
		f.match(apiVersionSyntax, at+".apiVersion", p.APIVersion, "an API version such as apps/v1")
		f.match(kindSyntax, at+".kind", p.Kind, "a kind")
		f.match(homeSyntax, at+".home", p.Home, "a dotted path")
		f.unless(p.Finalizer == "" || strings.Contains(p.Finalizer, "/") && len(validation.IsQualifiedName(p.Finalizer)) == 0,
			at+".finalizer", "%.80q is not a name such as example.com/cleanup", p.Finalizer)
		oneOf(f, at+".status", p.Status, StatusHost, StatusPlugin, StatusNone)
		if p.InitialStatus != nil {
			f.unless(p.InitialStatus[0] == '{', at+".initialStatus", "is not an object")
			f.unless(p.Status != StatusNone, at+".initialStatus", `is never written with status "none"`)
		}
		if p.Condition != "" {
			f.unless(p.Status == StatusPlugin, at+".condition", `needs status "plugin"`)
			f.unless(len(validation.IsQualifiedName(p.Condition)) == 0, at+".condition", "%.80q is not a condition type", p.Condition)
		}
		group := p.APIVersion[:max(0, strings.Index(p.APIVersion, "/"))]
		id := [3]string{group, p.Kind, p.Home}
		f.unless(!seen[id], at, "%.80q is listed twice", p.Kind)
		seen[id] = true
	}
}

func (m *Manifest) checkCRDs(f *faults) {
	seen := map[[2]string]bool{}
	for i, c := range m.CRDs {
		at := fmt.Sprintf("crds[%d]", i)
		f.match(homeSyntax, at+".home", c.Home, "a dotted path")
		var d definition
		if json.Unmarshal(c.Object, &d) != nil || d.APIVersion != "apiextensions.k8s.io/v1" || d.Kind != "CustomResourceDefinition" {
			f.unless(false, at, "is not an apiextensions.k8s.io/v1 CustomResourceDefinition")
			continue
		}
		name := d.Metadata.Name
		f.unless(name == d.Spec.Names.Plural+"."+d.Spec.Group && len(validation.IsDNS1123Subdomain(name)) == 0,
			at, "the name %.80q is not its plural and group", name)
		f.match(kindSyntax, at+".kind", d.Spec.Names.Kind, "a kind")
		oneOf(f, at+".scope", d.Spec.Scope, "Namespaced", "Cluster")
		f.unless(len(d.Spec.Versions) > 0, at, "has no version")
		f.unless(!seen[[2]string{name, c.Home}], at, "%.80q is listed twice", name)
		seen[[2]string{name, c.Home}] = true
	}
}
