// Package standin has stand-ins for other projects' controllers. They install
// nothing: they write the status, and the few Secrets, that the real ones would,
// a little late. docs/stand-ins.md describes each.
package standin

import (
	"context"
	"errors"
	"log"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/tenon/tenon/conformance/internal/kube"
	"github.com/tenon/tenon/conformance/internal/local"
)

// delay is the time from a change to a stand-in's reaction.
const delay = 200 * time.Millisecond

type fields = map[string]any

// Controller is a stand-in that can be started on any cluster.
type Controller struct {
	Name string
	// CRDs are installed by Start, where missing.
	CRDs []kube.Kind
	// Only, if set, limits the controller to some namespaces.
	Only func(namespace string) bool

	reconcilers map[kube.Kind]func(pass) error
	// dependents are revisited, within the namespace, when an object of the key's kind changes.
	dependents map[kube.Kind][]kube.Kind
}

// Running is a started Controller.
type Running struct {
	queue  workqueue.TypedDelayingInterface[kube.Ref]
	held   sync.Map
	cancel context.CancelFunc
	tasks  sync.WaitGroup
}

// Start runs the controller until Stop. ctx bounds only the start.
func (c Controller) Start(ctx context.Context, client *kube.Client) (*Running, error) {
	if err := local.InstallCRDs(ctx, client, c.CRDs...); err != nil {
		return nil, err
	}
	watcher, err := dynamic.NewForConfig(client.Config)
	if err != nil {
		return nil, err
	}
	background, cancel := context.WithCancel(context.Background())
	r := &Running{queue: workqueue.NewTypedDelayingQueue[kube.Ref](), cancel: cancel}
	factory := dynamicinformer.NewDynamicSharedInformerFactory(watcher, 0)
	listers := map[kube.Kind]cache.GenericLister{}
	for kind := range c.reconcilers {
		mapping, err := client.Raw.RESTMapper().RESTMapping(kind.GVK().GroupKind(), kind.GVK().Version)
		if err == nil {
			informer := factory.ForResource(mapping.Resource)
			listers[kind] = informer.Lister()
			err = r.watch(informer.Informer(), kind, c.dependents[kind], listers)
		}
		if err != nil {
			r.Stop()
			return nil, err
		}
	}
	factory.Start(background.Done())
	r.tasks.Go(func() { r.work(background, c, client) })
	return r, nil
}

func (r *Running) watch(informer cache.SharedIndexInformer, kind kube.Kind, dependents []kube.Kind, listers map[kube.Kind]cache.GenericLister) error {
	changed := func(object any) {
		name, _ := cache.DeletionHandlingObjectToName(object) // informers hold only objects
		r.queue.AddAfter(kind.Named(name.Namespace, name.Name), delay)
		for _, dependent := range dependents {
			objects, _ := listers[dependent].ByNamespace(name.Namespace).List(labels.Everything())
			for _, o := range objects {
				r.queue.AddAfter(kube.Object{Unstructured: o.(*unstructured.Unstructured)}.Ref(), delay)
			}
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: changed, DeleteFunc: changed, UpdateFunc: func(_, o any) { changed(o) }})
	// Tests stop API servers on purpose.
	return errors.Join(err, informer.SetWatchErrorHandler(func(*cache.Reflector, error) {}))
}

func (r *Running) work(ctx context.Context, c Controller, client *kube.Client) {
	var reported string
	for {
		ref, stopped := r.queue.Get()
		if stopped {
			return
		}
		if _, held := r.held.Load(ref); !held && (c.Only == nil || c.Only(ref.Namespace)) {
			o, err := client.Get(ctx, ref)
			if apierrors.IsNotFound(err) {
				err = nil
			} else if err == nil {
				err = c.reconcilers[kube.Kind{APIVersion: ref.APIVersion, Kind: ref.Kind}](pass{o, ctx, client})
			}
			if err != nil {
				r.queue.AddAfter(ref, delay)
			}
			if apierrors.IsInvalid(err) && err.Error() != reported {
				reported = err.Error()
				log.Printf("%s stand-in: %v", c.Name, err)
			}
		}
		r.queue.Done(ref)
	}
}

// Hold makes the controller ignore an object, which need not exist yet, until
// release. Its status stays as it is, and so does the controller's finalizer.
func (r *Running) Hold(object kube.Referent) (release func()) {
	ref := object.Ref()
	r.held.Store(ref, true)
	return func() {
		r.held.Delete(ref)
		r.queue.Add(ref)
	}
}

// Stop ends the controller.
func (r *Running) Stop() {
	r.cancel()
	r.queue.ShutDown()
	r.tasks.Wait()
}

// pass is one look at one object.
type pass struct {
	kube.Object
	ctx    context.Context
	client *kube.Client
}

func (p pass) setStatus(status fields) error {
	_, err := p.client.Ensure(p.ctx, p.Object, fields{"status": status})
	return err
}

// condition is of the current generation, and keeps its time while its status holds.
func (p pass) condition(conditionType string, status metav1.ConditionStatus, reason, message string) metav1.Condition {
	c := p.Condition(conditionType)
	if c.Status != status {
		c.LastTransitionTime = metav1.Now()
	}
	c.Type, c.Status, c.Reason, c.Message, c.ObservedGeneration = conditionType, status, reason, message, p.GetGeneration()
	return c
}

// setReady writes status with a Ready condition and observedGeneration.
func (p pass) setReady(ready metav1.ConditionStatus, reason, message string, status fields) error {
	status["observedGeneration"] = p.GetGeneration()
	status["conditions"] = []metav1.Condition{p.condition("Ready", ready, reason, message)}
	return p.setStatus(status)
}

// sibling reads an object in the same namespace, and reports whether its
// condition is true at its current generation.
func (p pass) sibling(kind kube.Kind, name, conditionType string) (kube.Object, bool) {
	o, err := p.client.Get(p.ctx, kind.Named(p.GetNamespace(), name))
	return o, err == nil && holds(o, conditionType)
}

func holds(o kube.Object, conditionType string) bool {
	c := o.Condition(conditionType)
	return c.Status == metav1.ConditionTrue && c.ObservedGeneration == o.GetGeneration()
}

// writeSecret applies a Secret that is collected with the object.
func (p pass) writeSecret(name string, data map[string][]byte) error {
	secret := kube.Secret.Named(p.GetNamespace(), name).New(fields{"data": data})
	secret.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: p.GetAPIVersion(), Kind: p.GetKind(), Name: p.GetName(), UID: p.GetUID()}})
	return p.client.ApplyObject(p.ctx, secret)
}

// fails is how a test asks for a failure: through a version or an image.
func fails(text string) bool { return strings.Contains(text, "fail") }
