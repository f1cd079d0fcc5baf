// The operator is the benchmark's yardstick: the widget plugin's work, written
// by hand on controller-runtime.
package main

import (
	"context"
	"log"
	"log/slog"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

// main takes the cluster from $KUBECONFIG.
func main() {
	ctrl.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))
	addWidgets(scheme.Scheme)
	manager, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{Metrics: server.Options{BindAddress: "0"}})
	if err == nil {
		err = ctrl.NewControllerManagedBy(manager).
			For(&Widget{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
			Owns(&corev1.ConfigMap{}).Owns(&corev1.ServiceAccount{}).Owns(&appsv1.Deployment{}).
			WithOptions(controller.Options{MaxConcurrentReconciles: 8}).
			Complete(reconciler{manager.GetClient()})
	}
	if err == nil {
		err = manager.Start(ctrl.SetupSignalHandler())
	}
	if err != nil {
		log.Fatal(err)
	}
}

type reconciler struct{ client.Client }

func (r reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var w Widget
	err := r.Get(ctx, request.NamespacedName, &w)
	if err == nil {
		err = r.keepChildren(ctx, &w)
	}
	if err == nil && w.Status.Message != w.Spec.Message {
		w.Status.Message = w.Spec.Message
		err = r.Status().Update(ctx, &w)
	}
	// The cache was behind, and the event that it lacks brings another pass.
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) {
		err = nil
	}
	return ctrl.Result{}, client.IgnoreNotFound(err)
}

func (r reconciler) keepChildren(ctx context.Context, w *Widget) error {
	keep := func(child client.Object, name string, mutate func()) error {
		child.SetNamespace(w.Namespace)
		child.SetName(name)
		_, err := controllerutil.CreateOrUpdate(ctx, r, child, func() error {
			mutate()
			return controllerutil.SetControllerReference(w, child, r.Scheme())
		})
		return err
	}
	var config corev1.ConfigMap
	if err := keep(&config, w.Name+"-config", func() { config.Data = map[string]string{"message": w.Spec.Message} }); err != nil {
		return err
	}
	if err := keep(&corev1.ServiceAccount{}, w.Name, func() {}); err != nil {
		return err
	}
	var d appsv1.Deployment
	return keep(&d, w.Name, func() {
		labels, pod := map[string]string{"app": w.Name}, &d.Spec.Template.Spec
		d.Spec.Replicas, d.Spec.Selector, d.Spec.Template.Labels = &w.Spec.Replicas, &metav1.LabelSelector{MatchLabels: labels}, labels
		if pod.ServiceAccountName = w.Name; len(pod.Containers) == 0 {
			pod.Containers = []corev1.Container{{Name: "widget"}}
		}
		pod.Containers[0].Image, pod.Containers[0].Env = "example.com/widget:1", []corev1.EnvVar{{Name: "MESSAGE", Value: w.Spec.Message}}
	})
}
