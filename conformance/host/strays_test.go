package host_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon/tenon/conformance/internal/harness"
	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/local"
)

var orphan = client.PropagationPolicy(metav1.DeletePropagationOrphan)

func (f *fixture) replaceBundle(name, annotations, spec string) {
	f.t.Helper()
	f.Replace(`{apiVersion: %s, kind: Bundle, metadata: {namespace: %s, name: %s, annotations: %s}, spec: {%s}}`, f.kind.APIVersion, f.ns, name, annotations, spec)
}

func TestOrphaningDeleteReleasesTheChildren(t *testing.T) {
	f := started(t)
	remote := f.remote()
	f.ApplySecret(f.ns, "remote", "kubeconfig", remote.Kubeconfig())
	parent := f.ready("a", `names: [near], objects: [%s]`, f.onRemote("far"))
	near, far := f.Get(f.configMap("near")), remote.Get(f.configMap("far"))
	f.Delete(parent, orphan)
	f.WaitGone(parent)
	f.untraced(f.Cluster, near)
	f.untraced(remote, far)
}

func TestOrphaningDeleteReachesAHostThatWasDownThroughTheAdmissionPolicy(t *testing.T) {
	t.Parallel()
	f := newFixture(t, harness.Own(t))
	f.Apply(read(t, filepath.Join(local.Root(), "deploy", "orphan.yaml")))
	f.host = f.start()
	orphaned, deleted := f.ready("orphaned", `names: [stays]`), f.ready("deleted", `names: [goes]`)
	child := f.Get(f.configMap("stays"))
	f.host.Stop()

	f.Delete(orphaned, orphan)
	f.Delete(deleted)
	f.Wait(orphaned, func(o kube.Object) error {
		if slices.Contains(o.GetFinalizers(), "orphan") {
			return errors.New("the garbage collector has yet to take its finalizer off")
		}
		return nil
	})
	f.host.Start()
	f.WaitGone(orphaned)
	f.WaitGone(f.configMap("goes"))
	f.untraced(f.Cluster, child)
}

func TestChildThatDropsOffTheInventoryIsTakenBack(t *testing.T) {
	f := started(t)
	parent := f.ready("a", `names: [kept]`)
	export, kept := parent.Field("metadata.annotations").Raw, f.Get(f.configMap("kept"))
	for _, annotations := range []string{"{}", export} {
		f.ready("a", `names: [kept, dropped]`)
		f.WaitExists(f.configMap("dropped"))
		f.replaceBundle("a", annotations, `names: [kept]`)
		f.WaitGone(f.configMap("dropped"))
		f.Unchanged(kept)
		f.Patch(parent, `metadata: {managedFields: [{}]}`) // so that the next apply may set the names
	}
	f.Delete(parent)
	f.WaitGone(kept)
}

func TestStrayIsShownByExplainAndReleasedAndACopiedMarkIsNeither(t *testing.T) {
	f := started(t)
	parent := f.ready("a", `names: [kept, dropped]`)
	stray := f.Get(f.configMap("dropped"))
	imitation := f.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, name: imitation, annotations: %s}}`, f.ns, stray.Field("metadata.annotations").Raw)
	f.host.Stop()
	f.replaceBundle("a", "{}", `names: [kept]`)
	f.host.Start()
	f.WaitCondition(parent, "Ready", "True")

	tree := strings.Join(strings.Fields(f.cli(0, "explain", f.named("a"))), " ")
	if f.contains(tree, "ConfigMap NS/kept Ready", "ConfigMap NS/dropped Stray"); strings.Contains(tree, "imitation") {
		t.Errorf("a copied mark makes no stray: %s", tree)
	}
	f.contains(f.cli(0, "release", f.named("a")), "ConfigMap NS/dropped unmarked")
	f.untraced(f.Cluster, stray)
	f.Unchanged(imitation)
}

func TestStrayThatOutlivedItsParentCanBeReleasedAndAdopted(t *testing.T) {
	f := started(t)
	parent := f.ready("a", `names: [child]`)
	child := f.Get(f.configMap("child"))
	f.host.Stop()
	f.Wipe(parent)
	f.host.Start()

	heir := f.WaitCondition(f.Patch(f.bundle("heir", `names: [child]`), `metadata: {annotations: {tenon.dev/adopt: "true"}}`), "Stalled", "True", "Conflict")
	f.contains(f.cli(0, "explain", "configmap/child"), f.ns+"/a")
	f.contains(f.cli(0, "release", "configmap/child"), "ConfigMap NS/child unmarked")
	f.WaitCondition(heir, "Ready", "True")
	f.Kept(child)
}

func TestReplacedChildIsRepaired(t *testing.T) {
	f := started(t)
	parent := f.ready("a", `names: [child]`)
	child := f.Get(f.configMap("child"))
	replace := func(data string) {
		f.Replace(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, name: child}, data: {%s}}`, f.ns, data)
	}
	repaired := func() {
		f.Wait(child, func(o kube.Object) error {
			if o.Text("data.greeting") != "hello" || o.GetAnnotations()["tenon.dev/owner"] == "" {
				return fmt.Errorf("want its greeting and its mark")
			}
			return nil
		})
		f.WaitCondition(parent, "Ready", "True")
		f.Kept(child)
	}
	replace("greeting: replaced")
	repaired()

	f.host.Stop()
	replace("greeting: hello, other: added")
	f.host.Start()
	repaired()
}

func TestRestoredParentWaitsForItsPasswordAndMakesTheRestAgain(t *testing.T) {
	f := started(t)
	f.ApplySecret(f.ns, "source", "value", "x")
	parent := f.ready("a", `names: [child], objects: [{from: source, object: {metadata: {name: login}}}]`)
	secret, child := f.Get(kube.Secret.Named(f.ns, "login")), f.Get(f.configMap("child"))
	f.host.Stop()
	f.Wipe(parent, secret, child)
	f.host.Start()

	f.Restore(false, parent)
	f.WaitCondition(parent, "Ready", "False", "Restoring", "Secret "+f.ns+"/login")
	f.WaitExists(child)
	f.Restore(false, secret)
	f.WaitCondition(parent, "Ready", "True")
	if f.Get(secret).SecretValue("password") != secret.SecretValue("password") {
		t.Error("the password was made again")
	}
	f.Delete(parent)
	f.WaitGone(secret)
}
