package main

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/tenon/tenon/plugins/internal/platformmesh"
	"github.com/tenon/tenon/sdk"
)

const ocmAPI = "delivery.ocm.software/v1alpha1"

var (
	ocmRepositories = sdk.NewKind[ocmObject[repositorySpec]](ocmAPI, "Repository")
	ocmComponents   = sdk.NewKind[ocmObject[componentSpec]](ocmAPI, "Component")
	ocmResources    = sdk.NewKind[ocmObject[resourceSpec]](ocmAPI, "Resource")
)

type ocmObject[Spec any] struct {
	sdk.Meta `json:"metadata,omitzero"`
	Spec     Spec `json:"spec"`
	Status   struct {
		platformmesh.Observed
		Component struct {
			Name    string `json:"component"`
			Version string `json:"version"`
		} `json:"component"`
		Resource resolved `json:"resource"`
	} `json:"status,omitzero"`
}

func (o *ocmObject[Spec]) unready() string { return o.Status.Unready(o.Generation) }

type repositorySpec struct {
	Interval string `json:"interval"`
	Registry struct {
		Type    string `json:"type"`
		BaseURL string `json:"baseUrl"`
		SubPath string `json:"subPath,omitzero"`
	} `json:"repositorySpec"`
}

type componentSpec struct {
	Component       string      `json:"component"`
	Semver          string      `json:"semver"`
	Interval        string      `json:"interval"`
	DowngradePolicy string      `json:"downgradePolicy"`
	Repository      named       `json:"repositoryRef"`
	Config          []ocmConfig `json:"ocmConfig"`
}

type resourceSpec struct {
	Component named `json:"componentRef"`
	Resource  struct {
		ByReference struct {
			Resource      named   `json:"resource"`
			ReferencePath []named `json:"referencePath,omitempty"`
		} `json:"byReference"`
	} `json:"resource"`
	Config []ocmConfig `json:"ocmConfig"`
}

type ocmConfig struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
	Policy     string `json:"policy"`
}

// resolved is where OCM's controller found a resource.
type resolved struct {
	Version        string `json:"version"`
	ImageReference string `json:"imageReference"`
	Access         struct {
		Type           string `json:"type"`
		ImageReference string `json:"imageReference"`
	} `json:"access"`
}

var exactVersion = regexp.MustCompile(`^=?v?\d+\.\d+\.\d+([-+][-+.0-9A-Za-z]+)?$`)

// deployComponent has the runtime cluster resolve the chart, and Flux install it.
func (p *pass) deployComponent(name string, from *ocmChart) error {
	config := []ocmConfig{{APIVersion: ocmAPI, Kind: ocmRepositories.Kind, Namespace: p.Namespace, Name: name, Policy: "Propagate"}}
	repository := applyOCM(p, ocmRepositories, name, from.repositorySpec())
	component := applyOCM(p, ocmComponents, name, from.componentSpec(name, config))
	resource := applyOCM(p, ocmResources, name, from.resourceSpec(name, config))
	// One by one, as each is the cause of what the next says.
	for _, object := range []sdk.Awaitable{repository, component, resource} {
		if err := p.c.Await(object); err != nil {
			return err
		}
	}

	wanted, err := component.Get(p.c)
	if err != nil {
		return err
	}
	found, err := resource.Get(p.c)
	switch {
	case err != nil:
		return err
	case p.c.Preview && (wanted == nil || found == nil || found.Status.Resource == resolved{}):
		return p.deployImage(name, image{repository: location(from.Registry) + "/unresolved", tag: "unresolved"}, from.chart)
	case found.Status.Resource == resolved{}:
		return sdk.Wait("%s: it is not resolved yet", resource.Ref)
	// A new version leaves the Resource's generation as it was. With a
	// referencePath its status names the nested component, which tells nothing.
	case len(from.ReferencePath) == 0 && found.Status.Component != wanted.Status.Component:
		return sdk.Wait("%s: it has not taken up version %s of the component", resource.Ref, wanted.Status.Component.Version)
	}
	chart, err := found.Status.Resource.image()
	if err != nil {
		return sdk.Because("UnsupportedAccess", fmt.Errorf("%s: %w", resource.Ref, err))
	}
	return p.deployImage(name, chart, from.chart)
}

// applyOCM gives each object a wave, since OCM's controller keeps one that another refers to.
func applyOCM[Spec any](p *pass, kind sdk.Kind[ocmObject[Spec]], name string, spec Spec) sdk.Ref[ocmObject[Spec]] {
	p.c.NextWave()
	return kind.Named(p.Namespace, name).On(p.runtime()).Apply(p.c, ocmObject[Spec]{Spec: spec}).Until((*ocmObject[Spec]).unready)
}

func (o *ocmChart) repositorySpec() repositorySpec {
	spec := repositorySpec{Interval: "1m0s"}
	spec.Registry.Type = "OCIRegistry"
	spec.Registry.BaseURL, spec.Registry.SubPath, _ = strings.Cut(location(o.Registry), "/")
	if o.Insecure {
		spec.Registry.BaseURL = "http://" + spec.Registry.BaseURL
	}
	return spec
}

func (o *ocmChart) componentSpec(name string, config []ocmConfig) componentSpec {
	spec := componentSpec{Component: o.Component, Semver: o.Version, Interval: "1m0s", DowngradePolicy: "Deny", Repository: named{name}, Config: config}
	if exactVersion.MatchString(o.Version) {
		spec.DowngradePolicy = "Allow"
	}
	return spec
}

func (o *ocmChart) resourceSpec(name string, config []ocmConfig) resourceSpec {
	spec := resourceSpec{Component: named{name}, Config: config}
	spec.Resource.ByReference.Resource.Name = cmp.Or(o.ResourceName, defaultResource)
	spec.Resource.ByReference.ReferencePath = o.ReferencePath
	return spec
}

// image takes apart a reference such as ghcr.io:443/o/c:1.2.3@sha256:….
func (r resolved) image() (image, error) {
	reference := location(cmp.Or(r.Access.ImageReference, r.ImageReference))
	if reference == "" {
		return image{}, fmt.Errorf("its access, of type %q, has no imageReference: Flux can fetch only a chart that is an OCI artifact", r.Access.Type)
	}
	found := image{tag: tagOf(r.Version)}
	found.repository, found.digest, _ = strings.Cut(reference, "@")
	if colon := strings.LastIndex(found.repository, ":"); colon > strings.LastIndex(found.repository, "/") {
		found.repository, found.tag = found.repository[:colon], tagOf(found.repository[colon+1:])
	}
	if found.tag == "" && found.digest == "" {
		return image{}, fmt.Errorf("it has no version, and its imageReference %q has no tag or digest", reference)
	}
	return found, nil
}
