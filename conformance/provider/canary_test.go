package provider_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/tenon/tenon/conformance/internal/kube"
)

const canary = "canary-5e1d0c7a9b"

var encodedCanary = base64.StdEncoding.EncodeToString([]byte(canary))

// canaryPolicy objects to any question that holds the canary.
func canaryPolicy(decision, rule string) string {
	return fmt.Sprintf(`package tenon.%s

%s contains "a rule saw the value" if {
	some value in [%q, %q]
	contains(json.marshal(input), value)
}
`, decision, rule, canary, encodedCanary)
}

// kubectlSecret holds the canary as kubectl apply leaves it: in its annotation too.
func kubectlSecret(name kube.Ref) string {
	secret := name.New(map[string]any{"data": map[string]any{"kubeconfig": encodedCanary}, "stringData": map[string]any{"other": canary}})
	secret.SetAnnotations(map[string]string{"kubectl.kubernetes.io/last-applied-configuration": secret.String(), "example.com/note": "in plain sight"})
	return secret.String()
}

func TestASecretsValueStaysInTheHost(t *testing.T) {
	t.Parallel()
	w := setUp(t)
	namespace, plain := w.team(), w.kcp.In(plainPath)
	secret := kube.Secret.Named(namespace, "m-provider-kubeconfig")
	plain.Apply(kube.Namespace.Named("", namespace).New(nil).String())
	plain.Apply(kubectlSecret(secret))
	w.Apply(kubectlSecret(secret))

	t.Log("the value is read, is in conflict, is adopted, and is copied")
	spy := w.Apply(`{apiVersion: test.tenon.dev/v1, kind: Spy, metadata: {namespace: %s, name: spy}, spec: {secret: %s}}`, namespace, secret.Name)
	m := w.manage(namespace, "m", deployments(ociChart("app", "1.0.0")))
	shown := map[string]string{"the status in conflict": w.WaitCondition(m, "Ready", "False", "Conflict").String()}
	w.Patch(secret, `data: {kubeconfig: c3RhbGU=}`)
	shown["the ready status"] = w.waitReady(w.Patch(m, `metadata: {annotations: {tenon.dev/adopt: "true"}}`)).String()
	w.WaitField(secret, "data.kubeconfig", encodedCanary)
	w.WaitEvent(m, "Adopted")
	shown["the Provider"] = plain.Get(providers.Named("", m.Text("spec.provider.name"))).String()
	shown["a guest's input"] = w.waitReady(spy).Text("status.seen")
	if !strings.Contains(shown["a guest's input"], "in plain sight") {
		t.Errorf("the spy did not see the Secret: %s", shown["a guest's input"])
	}
	w.Delete(spy)

	t.Log("the rules do object to a value that is not hidden")
	w.Patch(secret, `metadata: {annotations: {example.com/note: %s}}`, canary)
	w.Delete(m)
	w.WaitCondition(m, "Ready", "False", "a rule saw the value")
	w.Patch(secret, `metadata: {annotations: {example.com/note: null}}`)
	w.WaitGone(m)

	shown["the Events"] = fmt.Sprint(w.List(kube.Event, namespace))
	shown["the log"] = w.host.Logs()
	for place, text := range shown {
		if strings.Contains(text, canary) || strings.Contains(text, encodedCanary) {
			t.Errorf("the value is in %s:\n%s", place, text)
		}
	}
}
