package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenon/tenon/host/internal/config"
	"github.com/tenon/tenon/host/internal/controller"
	"github.com/tenon/tenon/host/internal/engine"
	"github.com/tenon/tenon/host/internal/loader"
	"github.com/tenon/tenon/host/internal/manifest"
	"github.com/tenon/tenon/host/internal/object"
	"github.com/tenon/tenon/host/internal/render"
	"github.com/tenon/tenon/sdk/abi"
)

// Load takes the plugins and policies that a host would have with those options
// and manifests, installs their CRDs, and applies the manifests.
func (p *Preview) Load(ctx context.Context, c config.Config, options loader.Options, docs []manifest.Document, namespace string) (err error) {
	p.config = c
	o := p.begin("")
	defer o.session.End()
	var later []manifest.Document
	for _, doc := range docs {
		// These decide which plugins there are, and so which kinds.
		if head, _ := object.Decode(doc.JSON); head == nil || head.APIVersion != loader.APIVersion && head.Kind != "CustomResourceDefinition" && head.Kind != "Namespace" {
			later = append(later, doc)
		} else if err := o.put(ctx, doc, namespace); err != nil {
			return fmt.Errorf("%s: %w", doc.Source, err)
		}
	}
	if p.snapshot, err = loader.Load(ctx, o.session, o, c, options); err != nil {
		return err
	}
	p.Warnings = append(p.Warnings, p.snapshot.Warnings...)
	for _, rollout := range p.snapshot.Rollouts {
		if failed, _ := rollout.Install(ctx, o); failed != nil {
			p.warn(fmt.Sprintf("plugin %q: %v", rollout.Stable.Name, failed))
		}
	}
	for _, doc := range later {
		if err := o.put(ctx, doc, namespace); err != nil {
			return fmt.Errorf("%s: %w", doc.Source, err)
		}
	}
	return nil
}

// Rollouts are the plugins that Load found.
func (p *Preview) Rollouts() []controller.Rollout { return p.snapshot.Rollouts }

// put applies a manifest as kubectl would.
func (o overlay) put(ctx context.Context, doc manifest.Document, namespace string) error {
	ref, fields, err := render.Locate(doc)
	if err = cmp.Or(err, object.Validate(ref, true)); err != nil {
		return err
	}
	namespaced, err := o.Namespaced(ctx, ref)
	if errors.Is(err, engine.ErrNotServed) {
		return fmt.Errorf("the cluster does not serve %s in %s, and no plugin defines it", ref.Kind, ref.APIVersion)
	} else if err != nil {
		return err
	}
	if ref.Namespace = cmp.Or(ref.Namespace, namespace); !namespaced {
		ref.Namespace = ""
	}
	if err := render.CheckSecret(ref, doc.JSON); err != nil {
		return err
	}
	text := render.Place(fields, ref)
	written, err := o.write(ctx, ref,
		func() (*object.Object, error) { return o.session.DryManifest(ctx, ref, text) },
		func() (*object.Object, error) {
			if err := o.memory.Put(ref.Target, text); err != nil {
				return nil, err
			}
			return o.Get(ctx, ref)
		})
	if err != nil && object.IsSecret(ref.APIVersion, ref.Kind) {
		return fmt.Errorf("%s is refused: %s (the message is withheld, as it may hold values)", ref, apierrors.ReasonForError(err))
	}
	o.define(ref, written)
	return err
}

// Delete begins the deletion of an object. Settle then also runs the parents that read what changes.
func (p *Preview) Delete(ctx context.Context, on abi.Target, live *object.Object) error {
	p.teardown = true
	ref := live.Ref(on)
	if p.changes[identityOf(ref)] == nil {
		p.seed(ref, live)
	}
	_, err := p.memory.Delete(ctx, ref, "", "")
	return err
}

func (p *Preview) seed(ref abi.Ref, live *object.Object) {
	if live != nil {
		p.memory.Seed(ref.Target, live)
	}
	p.changes[identityOf(ref)] = &Change{Ref: unanchored(ref), Before: live}
	p.order = append(p.order, identityOf(ref))
}
