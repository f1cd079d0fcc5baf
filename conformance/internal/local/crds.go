package local

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/gobuffalo/flect"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenon/tenon/conformance/internal/kube"
)

// UpstreamCRDs is the folder of other projects' own CRDs, or empty if none was given.
func UpstreamCRDs() string { return os.Getenv("TENON_UPSTREAM_CRDS") }

// CRD returns the best definition of another project's kind: its own if
// UpstreamCRDs has it, one generated from the Go types for Flux and kcp, or else
// an open schema with a status subresource.
func CRD(kind kube.Kind) (kube.Object, error) {
	gvk := kind.GVK()
	plural := flect.Pluralize(strings.ToLower(kind.Kind))
	name := gvk.Group + "_" + plural + ".yaml"
	for _, dir := range []string{UpstreamCRDs(), Bin("crds")} {
		if dir == "" {
			continue
		}
		projects, err := os.ReadDir(dir)
		if err != nil && dir == UpstreamCRDs() {
			return kube.Object{}, fmt.Errorf("TENON_UPSTREAM_CRDS: %w", err)
		}
		for _, project := range projects {
			if text, err := os.ReadFile(filepath.Join(dir, project.Name(), name)); err == nil {
				return parseOne(string(text))
			}
		}
	}
	if strings.HasSuffix(gvk.Group, ".fluxcd.io") || strings.HasSuffix(gvk.Group, ".kcp.io") && gvk.Group != "operator.kcp.io" {
		return kube.Object{}, fmt.Errorf("%s is not under %s: run `go -C conformance/crdgen generate`", name, Bin("crds"))
	}
	scope := "Namespaced"
	if kind.ClusterScoped {
		scope = "Cluster"
	}
	return parseOne(fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.%[2]s}
spec:
  group: %[2]s
  scope: %[3]s
  names: {kind: %[4]s, plural: %[1]s}
  versions:
  - name: %[5]s
    served: true
    storage: true
    subresources: {status: {}}
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`, plural, gvk.Group, scope, gvk.Kind, gvk.Version))
}

func parseOne(text string) (kube.Object, error) {
	objects, err := kube.Parse(text)
	if err != nil {
		return kube.Object{}, err
	}
	if len(objects) != 1 {
		return kube.Object{}, fmt.Errorf("want one CRD in a file, found %d", len(objects))
	}
	return objects[0], nil
}

// InstallCRDs creates the CRD of each kind that has none, and waits until all are served.
func InstallCRDs(ctx context.Context, client *kube.Client, kinds ...kube.Kind) error {
	for _, kind := range kinds {
		crd, err := CRD(kind)
		if err != nil {
			return err
		}
		if _, err = client.Get(ctx, crd); apierrors.IsNotFound(err) {
			err = client.Raw.Create(ctx, crd.Unstructured)
		}
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("install %s: %w", crd.Ref(), err)
		}
	}
	for _, kind := range kinds {
		if err := kube.Poll(ctx, func() error {
			_, err := client.List(ctx, kind, "")
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}
