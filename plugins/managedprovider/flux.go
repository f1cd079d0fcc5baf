package main

import (
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenon/tenon/plugins/internal/platformmesh"
	"github.com/tenon/tenon/sdk"
)

var (
	ociRepositories  = sdk.NewKind[sourcev1.OCIRepository](sourcev1.GroupVersion.String(), sourcev1.OCIRepositoryKind)
	helmRepositories = sdk.NewKind[sourcev1.HelmRepository](sourcev1.GroupVersion.String(), sourcev1.HelmRepositoryKind)
	helmReleases     = sdk.NewKind[helmv2.HelmRelease](helmv2.GroupVersion.String(), helmv2.HelmReleaseKind)
)

// image is a chart in an OCI registry.
type image struct{ repository, tag, digest string }

func (p *pass) deployImage(name string, from image, chart chart) error {
	var digest string
	source := ociRepositories.Named(p.Namespace, name).Apply(p.c, sourcev1.OCIRepository{Spec: sourcev1.OCIRepositorySpec{
		URL:       sourcev1.OCIRepositoryPrefix + from.repository,
		Reference: &sourcev1.OCIRepositoryRef{Tag: from.tag, Digest: from.digest},
		Provider:  sourcev1.GenericOCIProvider,
		Interval:  metav1.Duration{Duration: time.Minute},
		Insecure:  chart.Insecure,
		LayerSelector: &sourcev1.OCILayerSelector{
			MediaType: "application/vnd.cncf.helm.chart.content.v1.tar+gzip", Operation: sourcev1.OCILayerCopy,
		},
	}}).Until(func(r *sourcev1.OCIRepository) string {
		if artifact := r.Status.Artifact; artifact != nil {
			digest = artifact.Revision[strings.LastIndex(artifact.Revision, "@")+1:]
		}
		return unready(r.Generation, r.Status.ObservedGeneration, r.Status.Conditions)
	})
	spec := helmv2.HelmReleaseSpec{
		ChartRef: &helmv2.CrossNamespaceSourceReference{Kind: source.Kind, Namespace: p.Namespace, Name: name},
	}
	// A new tag leaves the HelmRelease's generation as it was, and so its conditions current.
	return p.release(name, source, spec, chart, func(r *helmv2.HelmRelease) bool { return r.Status.LastAttemptedRevisionDigest == digest })
}

func (p *pass) deployFromHelmRepository(name string, from *fluxChart) error {
	url := from.Registry
	switch {
	case strings.Contains(url, "://"):
	case from.Insecure: // Flux itself goes by the scheme alone
		url = "http://" + url
	default:
		url = "https://" + url
	}
	source := helmRepositories.Named(p.Namespace, name).Apply(p.c, sourcev1.HelmRepository{Spec: sourcev1.HelmRepositorySpec{
		URL: url, Interval: metav1.Duration{Duration: 5 * time.Minute}, Insecure: from.Insecure,
	}}).Until(func(r *sourcev1.HelmRepository) string {
		return unready(r.Generation, r.Status.ObservedGeneration, r.Status.Conditions)
	})
	spec := helmv2.HelmReleaseSpec{Chart: &helmv2.HelmChartTemplate{Spec: helmv2.HelmChartTemplateSpec{
		Chart: from.Chart, Version: from.Version,
		SourceRef: helmv2.CrossNamespaceObjectReference{Kind: source.Kind, Namespace: p.Namespace, Name: name},
	}}}
	return p.release(name, source, spec, from.chart, func(*helmv2.HelmRelease) bool { return true })
}

// release installs the source's chart. current, which is asked after the
// source's readiness test, says that the release has taken up that chart.
func (p *pass) release(name string, source sdk.Awaitable, spec helmv2.HelmReleaseSpec, chart chart, current func(*helmv2.HelmRelease) bool) error {
	spec.Interval = metav1.Duration{Duration: 5 * time.Minute}
	if len(chart.Values) > 0 {
		spec.Values = &apiextensionsv1.JSON{Raw: chart.Values}
	}
	if p.remote() {
		spec.KubeConfig = &meta.KubeConfigReference{SecretRef: &meta.SecretKeyReference{Name: p.Spec.RuntimeSecret, Key: runtimeKey}}
	}
	p.c.NextWave()
	release := helmReleases.Named(p.Namespace, name)
	if err := p.leaveFormerRuntime(release); err != nil {
		return err
	}
	release = release.Apply(p.c, helmv2.HelmRelease{Spec: spec}).Until(func(r *helmv2.HelmRelease) string {
		why := unready(r.Generation, r.Status.ObservedGeneration, r.Status.Conditions)
		if why == "" && !current(r) {
			return "it has not taken up the source's latest chart"
		}
		return why
	})
	// While the source is not ready, that is the cause of whatever the release says.
	if err := p.c.Await(source); err != nil {
		return err
	}
	return p.c.Await(release)
}

// leaveFormerRuntime deletes a release that is installed in another cluster.
// Given only a new kubeconfig, Flux would leave it running there.
func (p *pass) leaveFormerRuntime(release sdk.Ref[helmv2.HelmRelease]) error {
	live, err := release.Get(p.c)
	if err != nil || live == nil {
		return err
	}
	var installedWith string
	if kubeconfig := live.Spec.KubeConfig; kubeconfig != nil && kubeconfig.SecretRef != nil {
		installedWith = kubeconfig.SecretRef.Name
	}
	if installedWith == p.Spec.RuntimeSecret {
		return nil
	}
	if ours, err := release.Ours(p.c); err != nil || !ours {
		return err
	}
	release.Delete(p.c)
	return sdk.Wait("%s is being uninstalled from its former runtime cluster", release.Ref)
}

func unready(generation, observedGeneration int64, conditions []metav1.Condition) string {
	observed := platformmesh.Observed{ObservedGeneration: observedGeneration}
	for _, c := range conditions {
		observed.Conditions = append(observed.Conditions, sdk.Condition{
			Type: c.Type, Status: sdk.ConditionStatus(c.Status), Message: c.Message, ObservedGeneration: c.ObservedGeneration,
		})
	}
	return observed.Unready(generation)
}
