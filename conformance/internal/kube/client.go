package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/go-logr/logr"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"
)

// controller-runtime prints a stack trace if nobody gives it a logger.
func init() { log.SetLogger(logr.Discard()) }

// Client talks to one cluster or workspace as one user.
type Client struct {
	Config *rest.Config
	// Raw serves typed objects and whatever the methods here do not.
	Raw client.WithWatch
	// FieldManager owns the fields that Apply sets.
	FieldManager string
}

// NewClient returns a client with no rate limit. It sends no request yet.
func NewClient(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1
	config.ContentType = "application/json"
	config.WarningHandler = rest.NoWarnings{}
	raw, err := client.NewWithWatch(config, client.Options{})
	if err != nil {
		return nil, err
	}
	return &Client{Config: config, Raw: raw, FieldManager: "conformance"}, nil
}

// FromKubeconfig returns a client for a kubeconfig's current context.
func FromKubeconfig(kubeconfig []byte) (*Client, error) {
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	return NewClient(config)
}

// FromKubeconfigFile is FromKubeconfig for a file, whose own file references it loads.
func FromKubeconfigFile(file string) (*Client, error) {
	config, err := clientcmd.BuildConfigFromFlags("", file)
	if err != nil {
		return nil, err
	}
	if err := rest.LoadTLSFiles(config); err != nil {
		return nil, err
	}
	return NewClient(config)
}

// Kubeconfig is the client's address and credentials, with everything embedded.
func (c *Client) Kubeconfig() []byte {
	data, err := clientcmd.Write(clientcmdapi.Config{
		CurrentContext: "default",
		Contexts:       map[string]*clientcmdapi.Context{"default": {Cluster: "default", AuthInfo: "default"}},
		Clusters: map[string]*clientcmdapi.Cluster{"default": {
			Server: c.Config.Host, CertificateAuthorityData: c.Config.CAData,
			TLSServerName: c.Config.ServerName, InsecureSkipTLSVerify: c.Config.Insecure,
		}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"default": {
			ClientCertificateData: c.Config.CertData, ClientKeyData: c.Config.KeyData,
			Token: c.Config.BearerToken, Exec: c.Config.ExecProvider,
		}},
	})
	if err != nil {
		panic(err) // strings and bytes always encode
	}
	return data
}

// WriteKubeconfig saves Kubeconfig to a file that only its owner can read.
func (c *Client) WriteKubeconfig(file string) error { return os.WriteFile(file, c.Kubeconfig(), 0o600) }

// AsServiceAccount returns a client that holds a day's token for an existing ServiceAccount.
func (c *Client) AsServiceAccount(ctx context.Context, namespace, name string) (*Client, error) {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(24 * 60 * 60))}}
	if err := c.Raw.SubResource("token").Create(ctx, account, request); err != nil {
		return nil, err
	}
	config := rest.AnonymousClientConfig(c.Config)
	config.BearerToken = request.Status.Token
	return NewClient(config)
}

// Apply applies a YAML stream, server-side and in order, and returns what was
// stored. It waits, until ctx ends, for a kind that is not served yet.
func (c *Client) Apply(ctx context.Context, text string) ([]Object, error) {
	objects, err := Parse(text)
	if err != nil {
		return nil, err
	}
	for _, o := range objects {
		var refused error
		err := Poll(ctx, func() error {
			err := c.ApplyObject(ctx, o)
			if meta.IsNoMatchError(err) || apierrors.IsNotFound(err) && !namespaceMissing(err) {
				return err
			}
			refused = err
			return nil
		})
		if err == nil {
			err = refused
		}
		if err != nil {
			return nil, fmt.Errorf("apply %s: %w", o.Ref(), err)
		}
	}
	return objects, nil
}

func namespaceMissing(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &status) && status.Status().Details != nil && status.Status().Details.Kind == "namespaces"
}

// ApplyObject applies o once, and replaces it by what was stored. A namespaced
// object without a namespace goes to "default".
func (c *Client) ApplyObject(ctx context.Context, o Object) error {
	namespaced, err := c.Raw.IsObjectNamespaced(o.Unstructured)
	if err != nil {
		return err
	}
	if namespaced && o.GetNamespace() == "" {
		o.SetNamespace(metav1.NamespaceDefault)
	}
	return c.Raw.Patch(ctx, o.Unstructured, client.RawPatch(types.ApplyPatchType, []byte(o.String())),
		client.FieldOwner(c.FieldManager), client.ForceOwnership)
}

// Get reads one object.
func (c *Client) Get(ctx context.Context, r Referent) (Object, error) {
	o := r.Ref().New(nil)
	return o, c.Raw.Get(ctx, client.ObjectKeyFromObject(o), o.Unstructured)
}

// List reads the objects of a kind in a namespace, or in all if it is empty.
func (c *Client) List(ctx context.Context, kind Kind, namespace string, options ...client.ListOption) ([]Object, error) {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kind.GVK().GroupVersion().WithKind(kind.Kind + "List"))
	if err := c.Raw.List(ctx, list, append([]client.ListOption{client.InNamespace(namespace)}, options...)...); err != nil {
		return nil, err
	}
	objects := make([]Object, len(list.Items))
	for i := range list.Items {
		objects[i] = Object{&list.Items[i]}
	}
	return objects, nil
}

// Patch sends a merge patch: YAML or JSON text, or any value that encodes to JSON.
func (c *Client) Patch(ctx context.Context, r Referent, patch any) (Object, error) {
	o := r.Ref().New(nil)
	body, err := mergePatch(patch)
	if err != nil {
		return o, err
	}
	return o, c.Raw.Patch(ctx, o.Unstructured, body)
}

// PatchStatus is Patch for the status subresource. The patch starts at "status".
func (c *Client) PatchStatus(ctx context.Context, r Referent, patch any) (Object, error) {
	o := r.Ref().New(nil)
	body, err := mergePatch(patch)
	if err != nil {
		return o, err
	}
	return o, c.Raw.Status().Patch(ctx, o.Unstructured, body)
}

func mergePatch(patch any) (client.Patch, error) {
	if text, ok := patch.(string); ok {
		data, err := yaml.YAMLToJSON([]byte(text))
		return client.RawPatch(types.MergePatchType, data), err
	}
	data, err := json.Marshal(patch)
	return client.RawPatch(types.MergePatchType, data), err
}

// Ensure sends a merge patch only if it would change o, and reports whether it
// did. A patch with "status" goes to that subresource. It fails if o is out of date.
func (c *Client) Ensure(ctx context.Context, o Object, patch map[string]any) (bool, error) {
	data, err := json.Marshal(patch)
	if err != nil {
		return false, err
	}
	before := []byte(o.String())
	after, err := jsonpatch.MergePatch(before, data)
	if err != nil || jsonpatch.Equal(before, after) {
		return false, err
	}
	if data, err = jsonpatch.MergeMergePatches(data, fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q}}`, o.GetResourceVersion())); err != nil {
		return false, err
	}
	send := c.Patch
	if patch["status"] != nil {
		send = c.PatchStatus
	}
	_, err = send(ctx, o, json.RawMessage(data))
	return err == nil, err
}

// EnsureFinalizer adds or removes a finalizer as Ensure would.
func (c *Client) EnsureFinalizer(ctx context.Context, o Object, finalizer string, present bool) (bool, error) {
	finalizers := o.GetFinalizers()
	if slices.Contains(finalizers, finalizer) == present {
		return false, nil
	}
	finalizers = slices.DeleteFunc(finalizers, func(f string) bool { return f == finalizer })
	if present {
		finalizers = append(finalizers, finalizer)
	}
	return c.Ensure(ctx, o, map[string]any{"metadata": map[string]any{"finalizers": finalizers}})
}

// Delete starts an object's deletion. One that is already gone is no error.
func (c *Client) Delete(ctx context.Context, r Referent, options ...client.DeleteOption) error {
	options = append([]client.DeleteOption{client.PropagationPolicy(metav1.DeletePropagationBackground)}, options...)
	return client.IgnoreNotFound(c.Raw.Delete(ctx, r.Ref().New(nil).Unstructured, options...))
}

// Poll calls check until it returns nil. If ctx ends first, it returns check's last error.
func Poll(ctx context.Context, check func() error) error {
	var last error
	for pause := 10 * time.Millisecond; ; pause = min(pause*3/2, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		// A check cut short by the deadline says less than the one before it.
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting: %w", last)
		case <-time.After(pause):
		}
	}
}
