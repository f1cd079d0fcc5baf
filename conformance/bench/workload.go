package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/tenon/tenon/conformance/internal/kube"
)

const (
	widgetPath = "/apis/bench.example.com/v1/namespaces/" + namespace + "/widgets"
	edits      = 100
	// editGap lets the work of one edit end before the next is timed.
	editGap = 30 * time.Millisecond
)

var widgetKind = kube.Kind{APIVersion: "bench.example.com/v1", Kind: "Widget"}

// workload makes and edits Widgets, and watches their children arrive.
type workload struct {
	*rig
	children chan child
	made     int
	edited   int
}

// child is a version of a ConfigMap, a ServiceAccount or a Deployment.
type child struct {
	added, isConfig bool
	message         string
	seen            time.Time
}

// newWorkload has the controller make one Widget's children, which shows that it is at work.
func newWorkload(ctx context.Context, r *rig) (*workload, error) {
	w := &workload{rig: r, children: make(chan child, 1<<16)}
	for _, open := range []func(context.Context, metav1.ListOptions) (watch.Interface, error){
		r.typed.CoreV1().ConfigMaps(namespace).Watch, r.typed.CoreV1().ServiceAccounts(namespace).Watch, r.typed.AppsV1().Deployments(namespace).Watch,
	} {
		events, err := open(ctx, metav1.ListOptions{ResourceVersion: "0"})
		if err != nil {
			return nil, err
		}
		go w.follow(events)
	}
	if err := r.served(ctx, widgetPath); err != nil {
		return nil, err
	}
	_, err := w.add(ctx, 1)
	return w, err
}

func (w *workload) follow(events watch.Interface) {
	for event := range events.ResultChan() {
		c := child{added: event.Type == watch.Added, seen: time.Now()}
		switch o := event.Object.(type) {
		case *corev1.ConfigMap:
			if c.isConfig = true; o.Data["message"] == "" {
				continue // the host's own
			}
			c.message = o.Data["message"]
		case *appsv1.Deployment:
			c.message = o.Spec.Template.Spec.Containers[0].Env[0].Value
		}
		w.children <- c
	}
}

// await returns the n-th next child that counts.
func (w *workload) await(ctx context.Context, n int, counts func(child) bool) (last child, _ error) {
	for n > 0 {
		select {
		case last = <-w.children:
			if counts(last) {
				n--
			}
		case <-ctx.Done():
			return last, fmt.Errorf("%d children are missing", n)
		}
	}
	return last, nil
}

// add makes Widgets, and returns the seconds until all their children exist.
func (w *workload) add(ctx context.Context, n int) (float64, error) {
	began, first := time.Now(), w.made
	w.made += n
	err := w.create(ctx, widgetPath, n, func(i int) string {
		return fmt.Sprintf(`{"apiVersion":"bench.example.com/v1","kind":"Widget","metadata":{"name":"w%d"},"spec":{"message":"hello %[1]d","replicas":2}}`, first+i)
	})
	if err != nil {
		return 0, err
	}
	last, err := w.await(ctx, 3*n, func(c child) bool { return c.added })
	return last.seen.Sub(began).Seconds(), err
}

// delay is the median milliseconds from an edit until the ConfigMap has followed, and until the Deployment has too.
type delay struct{ config, both float64 }

// edit changes Widgets one at a time.
func (w *workload) edit(ctx context.Context) (delay, error) {
	var delays, untilBoth []float64
	for i := range edits {
		w.edited++
		began, message := time.Now(), fmt.Sprint("edit ", w.edited)
		err := w.typed.RESTClient().Patch(types.MergePatchType).AbsPath(widgetPath, fmt.Sprint("w", i)).
			Body(fmt.Appendf(nil, `{"spec":{"message":%q}}`, message)).Do(ctx).Error()
		var last child
		if err == nil {
			last, err = w.await(ctx, 2, func(c child) bool {
				if c.message == message && c.isConfig {
					delays = append(delays, c.seen.Sub(began).Seconds()*1000)
				}
				return c.message == message
			})
		}
		if err != nil {
			return delay{}, err
		}
		untilBoth = append(untilBoth, last.seen.Sub(began).Seconds()*1000)
		time.Sleep(editGap)
	}
	return delay{median(delays), median(untilBoth)}, nil
}

// verify checks that the controller did all the work that it was timed on.
func (w *workload) verify(ctx context.Context) error {
	parents, err := w.List(ctx, widgetKind, namespace)
	for _, parent := range parents {
		if parent.Text("status.message") != parent.Text("spec.message") {
			return errors.New("a status is out of date: " + parent.String())
		}
	}
	return err
}
