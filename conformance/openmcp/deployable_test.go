package openmcp_test

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/standin"
)

// operators is where deployables run by default. A stand-in finishes their Jobs and Deployments.
const operators = "openmcp-system"

func TestEachDeployableRunsInitAndThenItsDeployment(t *testing.T) {
	t.Parallel()
	for prefix, kind := range map[string]kube.Kind{"cp-": clusterProviders, "sp-": serviceProviders, "ps-": platformServices} {
		t.Run(kind.Kind, func(t *testing.T) {
			t.Parallel()
			platform, name := shared(t).platform, harness.Unique("d")
			platform.StandIn(standin.Workloads())
			d := platform.Apply(`{apiVersion: openmcp.cloud/v1alpha1, kind: %s, metadata: {name: %s}, spec: {image: "example.com/d:1", imagePullSecrets: [{name: pull}]}}`, kind.Kind, name)
			platform.WaitField(d, "status.phase", "Ready")

			for command, ref := range map[string]kube.Ref{"init": kube.Job.Named(operators, prefix+name+"-init"), "run": kube.Deployment.Named(operators, prefix+name)} {
				got := platform.Get(ref).Text("spec.template.spec.[containers.0.args.0,containers.0.args.1,imagePullSecrets.0.name]")
				if want := fmt.Sprintf(`[%q,"--environment=default","pull"]`, command); got != want {
					t.Errorf("%s has %s, want %s", ref, got, want)
				}
			}
			account := platform.AsServiceAccount(operators, prefix+name)
			harness.Eventually(t, func() error { _, err := account.Client.Get(t.Context(), d); return err })
			wantList(t, account, kube.Secret, operators, forbidden)

			platform.Delete(d)
			platform.WaitGone(d)
			for _, kind := range []kube.Kind{kube.Job, kube.Deployment, kube.Service, kube.ServiceAccount, kube.Role, kube.RoleBinding, kube.ClusterRole, kube.ClusterRoleBinding} {
				if left := platform.List(kind, "", client.MatchingLabels{"app.kubernetes.io/instance": name}); len(left) > 0 {
					t.Errorf("%s is left", left[0].Ref())
				}
			}
		})
	}
}

func TestInitRerunsOnlyForWhatItRuns(t *testing.T) {
	t.Parallel()
	platform, name := shared(t).platform, harness.Unique("d")
	platform.StandIn(standin.Workloads())
	job, deployment := kube.Job.Named(operators, "sp-"+name+"-init"), kube.Deployment.Named(operators, "sp-"+name)
	const image = "spec.template.spec.containers.0.image"
	d := platform.Apply(`
apiVersion: openmcp.cloud/v1alpha1
kind: ServiceProvider
metadata: {name: %s}
spec:
  image: d:1
  env: [{name: EMPTY, value: ""}]
  extraVolumes: [{name: scratch, emptyDir: {}}]
  extraVolumeMounts: [{name: scratch, mountPath: /scratch}]
  topologySpreadConstraints: [{topologyKey: zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}]
`, name)
	platform.WaitCondition(d, "Ready", "True")
	platform.PatchStatus(d, `status: {resources: [{group: none.example.com, version: v1, kind: Kept}]}`)

	platform.Delete(job, client.PropagationPolicy(metav1.DeletePropagationBackground))
	platform.Patch(d, `spec: {runReplicas: 2, metrics: {disabled: true}}`)
	platform.WaitCondition(d, "Ready", "True")
	if platform.Exists(job) || platform.Exists(kube.Service.Named(operators, "sp-"+name+"-metrics")) {
		t.Error("init ran again, or the metrics Service is left")
	}

	platform.Patch(d, `spec: {image: "d:fail"}`)
	platform.WaitCondition(d, "Initialized", "False", "InitFailed", "every Pod failed")
	platform.WaitCondition(d, "Stalled", "True", "InitFailed")
	if got := platform.Get(deployment).Text(image); got != "d:1" {
		t.Errorf("the Deployment runs %s, whose init failed", got)
	}

	platform.Patch(d, `spec: {image: "d:2"}`)
	d = platform.WaitCondition(d, "Ready", "True")
	if got := platform.Get(job).Text(image) + " " + platform.Get(deployment).Text(image); got != "d:2 d:2" {
		t.Errorf("the Job and the Deployment run %s", got)
	}
	if d.Text("status.resources.0.kind") != "Kept" {
		t.Errorf("the provider's own status is lost: %s", d.Text("status"))
	}
}
