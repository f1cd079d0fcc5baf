package local

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/tenon/tenon/conformance/internal/kube"
)

const writeTimeout = time.Minute

// Fence is the way to someone else's cluster. It passes on a write only if that
// creates an object, or is for an object or a namespace that was created through it.
type Fence struct {
	// Client acts as the client given to StartFence, inside the fence.
	*kube.Client

	proxy  *Proxy
	direct dynamic.Interface
	prefix string

	// writing makes writes take turns, so that each knows what those before it created.
	writing    sync.Mutex
	closed     bool
	created    []creation
	finalizers map[string]bool
	// ours holds the UID of each creation, and the name of each namespace among them.
	ours sync.Map
}

type creation struct {
	resource        schema.GroupVersionResource
	namespace, name string
	uid             types.UID
}

func (c creation) String() string {
	return c.resource.GroupResource().String() + " " + strings.TrimPrefix(c.namespace+"/"+c.name, "/")
}

func (c creation) isNamespace() bool { return c.resource.GroupResource().String() == "namespaces" }

func (c creation) isCRD() bool {
	return c.resource.GroupResource().String() == "customresourcedefinitions.apiextensions.k8s.io"
}

// StartFence listens in front of upstream's server.
func StartFence(upstream *kube.Client) (*Fence, error) {
	server, err := url.Parse(upstream.Config.Host)
	if err != nil {
		return nil, err
	}
	f := &Fence{prefix: strings.TrimSuffix(server.Path, "/"), finalizers: map[string]bool{}}
	if f.direct, err = dynamic.NewForConfig(upstream.Config); err != nil {
		return nil, err
	}
	config := rest.CopyConfig(upstream.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return fenced{f, next} })
	if f.proxy, err = StartProxy(&kube.Client{Config: config}); err != nil {
		return nil, err
	}
	f.Client = f.proxy.Client
	return f, nil
}

// Owns reports whether an object, or its namespace, was created through the fence.
func (f *Fence) Owns(o metav1.Object) bool { return f.owns(o.GetUID()) || f.owns(o.GetNamespace()) }

func (f *Fence) owns(uidOrNamespace any) bool {
	_, ok := f.ours.Load(uidOrNamespace)
	return ok
}

func (f *Fence) clientFor(c creation) dynamic.ResourceInterface {
	return f.direct.Resource(c.resource).Namespace(c.namespace)
}

type fenced struct {
	*Fence
	next http.RoundTripper
}

func (f fenced) RoundTrip(r *http.Request) (*http.Response, error) {
	bare := r.Clone(r.Context())
	bare.URL.Path = strings.TrimPrefix(r.URL.Path, f.prefix)
	q := kube.ParseRequest(bare)
	// These two groups only answer questions.
	if r.Method == http.MethodGet || q.Group == "authorization.k8s.io" || q.Group == "authentication.k8s.io" {
		return f.next.RoundTrip(r)
	}
	if r.Body != nil {
		body, err := io.ReadAll(r.Body)
		if err := errors.Join(err, r.Body.Close()); err != nil {
			return nil, err
		}
		q.Body = body
	}
	// A client that is killed must not leave a creation off the record.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), writeTimeout)
	defer cancel()
	r = r.Clone(ctx)
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(q.Body)), int64(len(q.Body))
	c := creation{
		resource:  schema.GroupVersionResource{Group: q.Group, Version: q.Version, Resource: q.Resource},
		namespace: q.Namespace, name: cmp.Or(q.Name, gjson.GetBytes(q.Body, "metadata.name").Str),
	}

	f.writing.Lock()
	defer f.writing.Unlock()
	if err := f.admit(ctx, q, c); err != nil {
		return refusal(r, c, err), nil
	}
	for _, finalizer := range gjson.GetBytes(q.Body, "metadata.finalizers").Array() {
		f.finalizers[finalizer.Str] = true
	}
	response, err := f.next.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	answer, err := io.ReadAll(response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(answer))
	if response.StatusCode == http.StatusCreated && q.Subresource == "" && c.name != "" {
		f.record(ctx, c)
	}
	return response, nil
}

func (f *Fence) admit(ctx context.Context, q kube.Request, c creation) error {
	switch {
	case f.closed:
		return errors.New("the conformance suite is cleaning up")
	case f.owns(c.namespace):
		return nil
	case q.Resource == "" || c.name == "" || q.Name == "" && q.Method != http.MethodPost:
		return errors.New("outside its own namespaces, the conformance suite writes only to objects by name")
	case q.Name == "":
		return nil // the server refuses to create what exists
	}
	live, err := f.clientFor(c).Get(ctx, c.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err == nil && !f.Owns(live) {
		return errors.New("the conformance suite did not create it, and leaves it alone")
	}
	return err
}

func (f *Fence) record(ctx context.Context, c creation) {
	live, err := f.clientFor(c).Get(ctx, c.name, metav1.GetOptions{})
	if err != nil {
		return // a dry run, or gone again
	}
	c.uid = live.GetUID()
	f.created = append(f.created, c)
	if f.ours.Store(c.uid, true); c.isNamespace() {
		f.ours.Store(c.name, true)
	}
}

func refusal(r *http.Request, c creation, cause error) *http.Response {
	status := apierrors.NewForbidden(c.resource.GroupResource(), c.name, cause).Status()
	status.APIVersion, status.Kind = "v1", "Status"
	body, _ := json.Marshal(status) // a Status always encodes
	return &http.Response{
		StatusCode: http.StatusForbidden, Request: r, ContentLength: int64(len(body)),
		Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(bytes.NewReader(body)),
	}
}

// Close refuses further writes, deletes all that was created, and waits for it to be gone.
func (f *Fence) Close(ctx context.Context) error {
	f.writing.Lock()
	f.closed = true
	f.writing.Unlock()
	defer f.proxy.Refuse()

	var errs []error
	// CRDs go last, when whatever is left of their kinds is someone else's.
	for _, crds := range []bool{false, true} {
		left := slices.DeleteFunc(slices.Clone(f.created), func(c creation) bool { return c.isCRD() != crds })
		slices.Reverse(left)
		errs = append(errs, kube.Poll(ctx, func() error {
			var pending []error
			left = slices.DeleteFunc(left, func(c creation) bool {
				err := f.remove(ctx, c)
				if err != nil {
					pending = append(pending, fmt.Errorf("%s is left: %w", c, err))
				}
				return err == nil
			})
			return errors.Join(pending...)
		}))
	}
	return errors.Join(errs...)
}

// remove returns nil once there is nothing more to do for an object.
func (f *Fence) remove(ctx context.Context, c creation) error {
	client := f.clientFor(c)
	live, err := client.Get(ctx, c.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && live.GetUID() != c.uid {
		return nil
	} else if err != nil {
		return err
	}
	if live.GetDeletionTimestamp() == nil {
		if c.isCRD() {
			if used, err := f.inUse(ctx, kube.Object{Unstructured: live}); used || err != nil {
				return err
			}
		}
		err = client.Delete(ctx, c.name, metav1.DeleteOptions{
			Preconditions: &metav1.Preconditions{UID: &c.uid}, PropagationPolicy: new(metav1.DeletePropagationBackground),
		})
	} else if others := slices.DeleteFunc(live.GetFinalizers(), func(name string) bool { return f.finalizers[name] }); len(others) < len(live.GetFinalizers()) {
		// The hosts and stand-ins that would take these off have ended.
		patch, _ := json.Marshal(map[string]any{"metadata": map[string]any{"finalizers": others, "resourceVersion": live.GetResourceVersion()}})
		_, err = client.Patch(ctx, c.name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return cmp.Or(err, errors.New("it is still being deleted"))
}

// inUse reports whether deleting a CRD would take objects along.
func (f *Fence) inUse(ctx context.Context, crd kube.Object) (bool, error) {
	objects, err := f.direct.Resource(schema.GroupVersionResource{
		Group: crd.Text("spec.group"), Version: crd.Text("spec.versions.#(served==true).name"), Resource: crd.Text("spec.names.plural"),
	}).List(ctx, metav1.ListOptions{Limit: 1})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil && len(objects.Items) > 0, err
}
