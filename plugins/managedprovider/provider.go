package main

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tenon/tenon/plugins/internal/platformmesh"
	"github.com/tenon/tenon/sdk"
)

const (
	// claimPrefix starts the label of the one ManagedProvider that uses a
	// Provider. The host takes it off a Provider that is left behind.
	claimPrefix = "claim.providers.platform-mesh.io/"
	// createdFor names the ManagedProvider that may set a Provider's spec.
	createdFor = "providers.platform-mesh.io/created-for"
)

// claimProvider creates the Provider, or adopts one that is as it would be made.
func (p *pass) claimProvider() error {
	existing, err := p.provider.Get(p.c)
	if err != nil {
		return err
	}
	creator := p.Namespace + "/" + p.Name
	spec := platformmesh.ProviderSpec{HostOverride: p.Spec.HostOverride, Secret: p.kubeconfig()}
	if existing == nil {
		if err := p.checkFormerProviders(); err != nil {
			return err
		}
	} else {
		if err := p.checkClaims(existing); err != nil {
			return err
		}
		if existing.Annotations[createdFor] != creator {
			// Without a claim, cleanupOnDelete cannot reach a Provider that was named by mistake.
			if p.mismatch = compare(existing, spec); p.mismatch != nil {
				return nil
			}
			creator, spec = existing.Annotations[createdFor], existing.Spec
		}
	}
	// What another ManagedProvider set is repeated, or the apply would remove it.
	var fields platformmesh.Provider
	if creator != "" {
		fields.Annotations, fields.Spec = map[string]string{createdFor: creator}, spec
	}
	return p.c.Await(p.provider.Apply(p.c, fields, sdk.Adopt, sdk.HolderLabel(claimPrefix, p.claim())).Exists())
}

// claim is NAMESPACE.NAME, shortened to fit a label.
func (p *pass) claim() string {
	claim := p.Namespace + "." + p.Name
	if len(claim) > 63 {
		return fmt.Sprintf("%.46s-%.8x", claim, sha256.Sum256([]byte(claim)))
	}
	return claim
}

func (p *pass) checkClaims(existing *platformmesh.Provider) error {
	for _, label := range slices.Sorted(maps.Keys(existing.Labels)) {
		if claim, ok := strings.CutPrefix(label, claimPrefix); ok && claim != p.claim() {
			return sdk.Because("Conflict", fmt.Errorf(
				"conflict: %s belongs to ManagedProvider %s: set another spec.provider.name or, if that one is gone, remove the Provider's label %s",
				p.provider.Ref, strings.Replace(claim, ".", "/", 1), label))
		}
	}
	return nil
}

// checkFormerProviders refuses a successor that could never be ready: the
// Provider that it replaces keeps its Secret at least until then.
func (p *pass) checkFormerProviders() error {
	written, err := p.c.Inventory()
	for _, ref := range written {
		if ref.Kind != p.provider.Kind || ref.Target.Path != p.providerPath() {
			continue
		}
		former, err := platformmesh.Providers.Named("", ref.Name).On(p.provider.Target).Get(p.c)
		if err != nil {
			return err
		}
		if former != nil && former.Spec.Secret.For(former.Name).SecretName == p.kubeconfig().SecretName {
			return sdk.Because("Conflict", fmt.Errorf(
				"spec.provider.name: the former Provider, %s, still has the Secret %s: also set another spec.providerKubeconfigSecret.name",
				former.Name, p.kubeconfig().Name))
		}
	}
	return err
}

// compare says how an adopted Provider differs from what is wanted.
func compare(adopted *platformmesh.Provider, wanted platformmesh.ProviderSpec) error {
	const remedy = "an adopted Provider is not edited, so change one of the two"
	if has := adopted.Spec.Secret.For(adopted.Name); has != wanted.Secret {
		return sdk.Wait("Provider %s puts its kubeconfig in %s, not in %s: %s", adopted.Name, has, wanted.Secret, remedy)
	}
	if has := adopted.Spec.HostOverride; wanted.HostOverride != "" && strings.TrimRight(has, "/") != strings.TrimRight(wanted.HostOverride, "/") {
		return sdk.Wait("Provider %s has the hostOverride %q, not %q: %s", adopted.Name, has, wanted.HostOverride, remedy)
	}
	return nil
}

func (p *pass) awaitProvider() error {
	return p.c.Await(p.provider.Until(func(provider *platformmesh.Provider) string {
		// Conditions say more than the phase, and of which generation.
		if status := provider.Status; len(status.Conditions) > 0 || status.ObservedGeneration != 0 {
			if why := status.Unready(provider.Generation); why != "" {
				return why
			}
		}
		if provider.Status.Phase != "Ready" {
			return "its phase is " + cmp.Or(provider.Status.Phase, "not set yet")
		}
		return ""
	}))
}

// spareProviders keeps a Provider that is no longer wanted from being deleted,
// unless cleanupOnDelete is set at that moment.
func spareProviders(c *sdk.Context, m *managedProvider) error {
	if m.Spec.CleanupOnDelete {
		return nil
	}
	written, err := c.Inventory()
	for _, ref := range written {
		if ref.Kind == platformmesh.Providers.Kind {
			ref.Retain(c)
		}
	}
	return err
}
