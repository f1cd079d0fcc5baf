package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tenon/tenon/sdk"
)

// maxParts bounds an identity with all that it refers to.
const maxParts = 64

// part is an identity, or an object that one needs.
type part struct {
	source *object
	// from is the source on the management cluster, and to is its place on the target.
	from, to sdk.Ref[object]
	// rewrite holds the paths that, in the copy, name the Credential's namespace.
	rewrite []string
}

func (p part) samePlace(other part) bool {
	return p.to.Group() == other.to.Group() && p.to.String() == other.to.String()
}

// resolver follows an identity's references.
type resolver struct {
	system, namespace string
	providers         catalog

	// parts has each object after those that it refers to.
	parts []part
	// trail is the chain of identities being followed.
	trail []string
}

// visit adds the object at from, bound for a namespace, and all that it refers to.
func (r *resolver) visit(c *sdk.Context, from sdk.Ref[object], namespace string) (part, error) {
	source, err := read(c, from)
	switch {
	case err != nil:
		return part{}, err
	case source == nil && len(r.trail) > 0:
		return part{}, sdk.Wait("%s, which %s refers to, does not exist", from, r.trail[len(r.trail)-1])
	case source == nil:
		return part{}, sdk.Wait("%s does not exist", from)
	case source.Namespace == "":
		from.Namespace, namespace = "", ""
	}
	p := part{source: source, from: from, to: objectNamed(from.APIVersion, from.Kind, namespace, from.Name)}

	if i := slices.Index(r.trail, from.String()); i >= 0 {
		return p, fmt.Errorf("the references form a cycle: %s -> %s", strings.Join(r.trail[i:], " -> "), from)
	}
	if i := slices.IndexFunc(r.parts, p.samePlace); i >= 0 && r.parts[i].from.Namespace == from.Namespace {
		return r.parts[i], nil
	}
	if len(r.parts)+len(r.trail) >= maxParts {
		return p, fmt.Errorf("the identity and its references are over %d objects", maxParts)
	}

	if identity, disagreement := r.providers.identity(from.APIVersion, from.Kind); identity != nil {
		if disagreement != "" {
			c.Condition("ProviderInterfacesAgree", sdk.False, "ReferencesDiffer", disagreement)
		}
		r.trail = append(r.trail, from.String())
		for _, reference := range identity.References {
			if err := r.follow(c, &p, reference); err != nil {
				return p, err
			}
		}
		r.trail = r.trail[:len(r.trail)-1]
	}
	if i := slices.IndexFunc(r.parts, p.samePlace); i >= 0 {
		return p, fmt.Errorf("%s and %s would both be copied to %s: rename one", r.parts[i].from, from, p.to)
	}
	r.parts = append(r.parts, p)
	return p, nil
}

// follow visits what one reference of an identity names.
func (r *resolver) follow(c *sdk.Context, identity *part, ref reference) error {
	name, err := identity.source.text(ref.NameFieldPath)
	if err != nil {
		return fmt.Errorf("%s: %w", identity.from, err)
	}
	if name == "" {
		return fmt.Errorf("%s names no %s at %s", identity.from, ref.Kind, ref.NameFieldPath)
	}
	from, to := "", r.system
	if ref.NamespaceFieldPath != "" {
		if from, err = identity.source.text(ref.NamespaceFieldPath); err != nil {
			return fmt.Errorf("%s: %w", identity.from, err)
		}
		to = r.namespace
	}
	needed, err := r.visit(c, objectNamed(ref.apiVersion(), ref.Kind, cmp.Or(from, r.system), name), to)
	if err == nil && ref.NamespaceFieldPath != "" && needed.to.Namespace != "" {
		identity.rewrite = append(identity.rewrite, ref.NamespaceFieldPath)
	}
	return err
}
