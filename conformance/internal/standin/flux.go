package standin

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenon/tenon/conformance/internal/kube"
)

const fluxFinalizer = "finalizers.fluxcd.io"

// Flux stands in for source-controller and helm-controller. A chart version with
// "fail" in it fails its HelmRelease, and a tag with "missing" its OCIRepository.
func Flux() Controller {
	return Controller{
		Name: "Flux",
		CRDs: []kube.Kind{kube.OCIRepository, kube.HelmRepository, kube.HelmRelease},
		reconcilers: map[kube.Kind]func(pass) error{
			kube.OCIRepository: ociRepository, kube.HelmRepository: helmRepository, kube.HelmRelease: helmRelease,
		},
		dependents: map[kube.Kind][]kube.Kind{kube.OCIRepository: {kube.HelmRelease}, kube.HelmRepository: {kube.HelmRelease}},
	}
}

func digestOf(text string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(text))) }

func ociRepository(p pass) error {
	tag := cmp.Or(p.Text("spec.ref.tag"), "latest")
	if strings.Contains(tag, "missing") {
		// The last artifact stays, and so the release that was made from it stays Ready.
		return p.setReady(metav1.ConditionFalse, "OCIArtifactPullFailed", "the registry has no tag "+tag, fields{})
	}
	return storeArtifact(p, cmp.Or(p.Text("spec.ref.digest"), tag+"@"+digestOf(p.Text("spec.url")+":"+tag)))
}

func helmRepository(p pass) error {
	if p.Text("spec.type") == "oci" {
		return nil // Flux treats these as plain data, and gives them no status.
	}
	return storeArtifact(p, digestOf(p.Text("spec.url")))
}

func storeArtifact(p pass, revision string) error {
	path := strings.ToLower(p.GetKind()) + "/" + p.GetNamespace() + "/" + p.GetName() + "/artifact.tar.gz"
	return p.setReady(metav1.ConditionTrue, "Succeeded", "stored revision "+revision, fields{"artifact": fields{
		"revision": revision, "digest": digestOf(revision), "path": path,
		"url": "http://source-controller.invalid/" + path, "lastUpdateTime": p.GetCreationTimestamp(),
	}})
}

func helmRelease(p pass) error {
	if changed, err := p.client.EnsureFinalizer(p.ctx, p.Object, fluxFinalizer, !p.Deleting()); changed || err != nil || p.Deleting() {
		return err
	}
	version, digest, ready := chartOf(p)
	attempted := p.Field("status.lastAttemptedGeneration").Int() == p.GetGeneration()
	if !ready {
		if attempted {
			return nil // Only a new artifact or a new spec wakes a release.
		}
		return p.setStatus(fields{"conditions": []metav1.Condition{p.condition("Ready", metav1.ConditionFalse, "SourceNotReady", "the source is not ready")}})
	}
	if !attempted || p.Text("status.lastAttemptedRevision") != version {
		action := "install"
		if p.Text("status.lastAttemptedRevision") != "" {
			action = "upgrade"
		}
		return p.setStatus(fields{
			"lastAttemptedGeneration": p.GetGeneration(), "lastAttemptedReleaseAction": action,
			"lastAttemptedRevision": version, "lastAttemptedRevisionDigest": digest,
			"conditions": []metav1.Condition{
				p.condition("Reconciling", metav1.ConditionTrue, "Progressing", "running "+action),
				p.condition("Ready", metav1.ConditionUnknown, "Progressing", "running "+action),
			},
		})
	}
	action := p.Text("status.lastAttemptedReleaseAction")
	outcome, status := "Succeeded", metav1.ConditionTrue
	var conditions []metav1.Condition
	if fails(version) {
		outcome, status = "Failed", metav1.ConditionFalse
		conditions = append(conditions, p.condition("Stalled", metav1.ConditionTrue, "RetriesExceeded", "no attempts are left"))
	}
	reason := map[string]string{"install": "Install", "upgrade": "Upgrade"}[action] + outcome
	message := fmt.Sprintf("Helm %s %s for chart version %s", action, strings.ToLower(outcome), version)
	return p.setStatus(fields{
		"observedGeneration": p.GetGeneration(),
		"conditions":         append(conditions, p.condition("Ready", status, reason, message), p.condition("Released", status, reason, message)),
	})
}

// chartOf returns what a release would install now. Only an OCIRepository gives a digest.
func chartOf(p pass) (version string, digest any, ready bool) {
	if name := p.Text("spec.chartRef.name"); name != "" {
		source, ready := p.sibling(kube.OCIRepository, name, "Ready")
		if !ready {
			return "", nil, false
		}
		_, hash, _ := strings.Cut(source.Text("status.artifact.revision"), "sha256:")
		return fmt.Sprintf("%s+%.12s", cmp.Or(source.Text("spec.ref.tag"), "latest"), hash), "sha256:" + hash, true
	}
	source, ready := p.sibling(kube.HelmRepository, p.Text("spec.chart.spec.sourceRef.name"), "Ready")
	return p.Text("spec.chart.spec.version"), nil, ready || source.Text("spec.type") == "oci"
}
