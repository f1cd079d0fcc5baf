package standin

import (
	"path"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/tenon/tenon/conformance/internal/kube"
)

// OCM stands in for the Open Component Model's controllers. A version with
// "fail" in it fails its Component, and a range of versions resolves to 1.0.0.
func OCM() Controller {
	return Controller{
		Name: "OCM",
		CRDs: []kube.Kind{kube.OCMRepository, kube.OCMComponent, kube.OCMResource},
		reconcilers: map[kube.Kind]func(pass) error{
			kube.OCMRepository: func(p pass) error {
				return p.setReady(metav1.ConditionTrue, "Succeeded", "the repository answers", fields{})
			},
			kube.OCMComponent: ocmComponent, kube.OCMResource: ocmResource,
		},
		dependents: map[kube.Kind][]kube.Kind{kube.OCMRepository: {kube.OCMComponent}, kube.OCMComponent: {kube.OCMResource}},
	}
}

func ocmComponent(p pass) error {
	repository, ready := p.sibling(kube.OCMRepository, p.Text("spec.repositoryRef.name"), "Ready")
	if !ready {
		return p.setReady(metav1.ConditionFalse, "ResourceIsNotAvailable", "the Repository is not ready", fields{})
	}
	wanted := p.Text("spec.semver")
	if fails(wanted) {
		return p.setReady(metav1.ConditionFalse, "CheckVersionFailed", "the component has no version "+wanted, fields{})
	}
	next, err := version.ParseSemantic(wanted)
	if err != nil {
		wanted, next = "1.0.0", version.MustParseSemantic("1.0.0")
	}
	if last, err := version.ParseSemantic(p.Text("status.component.version")); err == nil && next.LessThan(last) && p.Text("spec.downgradePolicy") != "Allow" {
		return p.setReady(metav1.ConditionFalse, "CheckVersionFailed", "the downgrade policy denies version "+wanted, fields{})
	}
	return p.setReady(metav1.ConditionTrue, "Succeeded", "resolved version "+wanted, fields{"component": fields{
		"component": p.Text("spec.component"), "version": wanted, "repositorySpec": repository.Field("spec.repositorySpec").Value(),
	}})
}

// ocmResource resolves to <registry>/<component's last segment>:<version>@<digest>.
func ocmResource(p pass) error {
	component, ready := p.sibling(kube.OCMComponent, p.Text("spec.componentRef.name"), "Ready")
	if !ready {
		if p.Field("status.resource").Exists() {
			return nil // What was resolved for the last version stays, and looks current.
		}
		return p.setReady(metav1.ConditionFalse, "ResourceIsNotAvailable", "the Component is not ready", fields{})
	}
	name, resolved := component.Text("status.component.component"), component.Text("status.component.version")
	for _, reference := range p.Field("spec.resource.byReference.referencePath.#.name").Array() {
		name += "/" + reference.Str
	}
	repository := component.Field("status.component.repositorySpec")
	host := strings.TrimPrefix(strings.TrimPrefix(repository.Get("baseUrl").Str, "https://"), "http://")
	image := path.Join(host, repository.Get("subPath").Str, path.Base(name)) + ":" + strings.ReplaceAll(resolved, "+", "_")
	return p.setReady(metav1.ConditionTrue, "Succeeded", "resolved version "+resolved, fields{
		"component": fields{"component": name, "version": resolved, "repositorySpec": repository.Value()},
		"resource": fields{
			"name": p.Text("spec.resource.byReference.resource.name"), "type": "helmChart", "version": resolved,
			"access": fields{"type": "ociArtifact", "imageReference": image + "@" + digestOf(image)},
		},
	})
}
