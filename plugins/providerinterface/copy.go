package main

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tenon/tenon/sdk"
)

const (
	holderPrefix = group + "/credential."
	// maxHolder is the room that holderPrefix leaves in a label's 63 characters.
	maxHolder = 63 - len("credential.")
	// originKey says what a copy was made from, and for which namespace if that matters.
	originKey = "tenon.dev/copy-of"
)

// copyIdentity declares the copies of a Credential's identity and waits for them.
func copyIdentity(c *sdk.Context, system string, cred *credential, providers catalog, target sdk.Target) error {
	id := cred.Spec.IdentityRef
	r := resolver{system: system, namespace: cred.Namespace, providers: providers}
	identity, err := r.visit(c, objectNamed(id.APIVersion, id.Kind, system, id.Name), cred.Namespace)
	if err != nil {
		return err
	}
	if id.Namespace == "" && identity.source.Namespace != "" {
		return fmt.Errorf("spec.identityRef needs a namespace, since %s is namespaced", id.Kind)
	}

	var copies []sdk.Awaitable
	namespaces := map[string]bool{}
	for _, p := range r.parts {
		p.to = p.to.On(target)
		existing, err := p.to.Get(c)
		if err != nil {
			return err
		}
		if existing != nil && existing.UID == p.source.UID {
			continue
		}
		if err := p.checkShared(cred, existing); err != nil {
			return err
		}
		if namespace := p.to.Namespace; cred.Spec.Region != "" && namespace != "" && !namespaces[namespace] {
			namespaces[namespace] = true
			sdk.Namespaces.Named("", namespace).On(target).Apply(c, sdk.Object{}, sdk.IfMissing)
		}
		declared, err := p.declare(c, cred, existing)
		if err != nil {
			return err
		}
		copies = append(copies, declared)
		c.NextWave() // so that what an identity needs is there before it
	}
	return c.Await(copies...)
}

// declare asks for the copy. The host reports an unmanaged object in its place as a conflict.
func (p part) declare(c *sdk.Context, cred *credential, existing *object) (sdk.Awaitable, error) {
	options := []sdk.Option{
		sdk.HolderLabel(holderPrefix, holder(cred)), sdk.Recreate,
		sdk.If(existing != nil && existing.Labels[managedLabel] == "true", sdk.Adopt),
	}
	annotations := map[string]string{}
	maps.Copy(annotations, p.source.Annotations)
	annotations[originKey] = p.origin(cred)
	meta := sdk.Meta{Labels: map[string]string{managedLabel: "true"}, Annotations: annotations}

	if p.from.Group() != "" || p.from.Kind != sdk.Secrets.Kind {
		fields := p.source.fields
		for _, path := range p.rewrite {
			fields = with(fields, path, cred.Namespace)
		}
		return p.to.Apply(c, object{fields: with(fields, "metadata", meta)}, options...).Exists(), nil
	}

	from := sdk.Secrets.Named(p.from.Namespace, p.from.Name)
	source, err := from.Get(c)
	if err != nil {
		return nil, err
	}
	secret := sdk.Secret{Meta: meta, Type: source.Type, Immutable: source.Immutable, Data: map[string]sdk.Value{}}
	for key := range source.Keys {
		secret.Data[key] = from.Key(key)
	}
	return sdk.Secrets.Named(p.to.Namespace, p.to.Name).On(p.to.Target).Apply(c, secret, options...).Exists(), nil
}

// origin is equal for all Credentials that want the same thing of a copy.
func (p part) origin(cred *credential) string {
	if len(p.rewrite) > 0 {
		return fmt.Sprintf("%s for namespace %s", p.from, cred.Namespace)
	}
	return p.from.String()
}

// checkShared refuses to turn a copy that others hold into something else. Its
// first holder may, or nobody could follow a source that moves.
func (p part) checkShared(cred *credential, existing *object) error {
	if existing == nil {
		return nil
	}
	origin := existing.Annotations[originKey]
	if origin == "" || origin == p.origin(cred) {
		return nil
	}
	for _, label := range slices.Sorted(maps.Keys(existing.Labels)) {
		if first, ok := strings.CutPrefix(label, holderPrefix); ok {
			if first == holder(cred) {
				break
			}
			return fmt.Errorf("conflict: %s is held as a copy of %s, and cannot also be one of %s: give this Credential an identity of its own",
				p.to, origin, p.origin(cred))
		}
	}
	return nil
}

// holder is the Credential's part of a holder label.
func holder(cred *credential) string {
	name := cred.Namespace + "." + cred.Name
	if len(name) <= maxHolder {
		return name
	}
	digest := sha256.Sum256([]byte(name))
	// No Credential has an underscore in its name, so none has this holder unhashed.
	suffix := fmt.Sprintf("_%x", digest[:8])
	return name[:maxHolder-len(suffix)] + suffix
}
