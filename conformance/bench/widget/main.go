// The widget plugin is the benchmark's workload. ../operator does the same by hand.
package main

import "github.com/tenon/tenon/sdk"

type widget struct {
	sdk.Meta `json:"metadata"`
	Spec     struct {
		Message  string `json:"message"`
		Replicas int32  `json:"replicas"`
	} `json:"spec"`
	Status struct {
		Message string `json:"message,omitzero"`
	} `json:"status"`
}

type configMap struct {
	Data map[string]string `json:"data"`
}

type deployment struct {
	Spec struct {
		Replicas int32        `json:"replicas"`
		Selector sdk.Selector `json:"selector"`
		Template struct {
			sdk.Meta `json:"metadata"`
			Spec     struct {
				ServiceAccountName string      `json:"serviceAccountName"`
				Containers         []container `json:"containers"`
			} `json:"spec"`
		} `json:"template"`
	} `json:"spec"`
}

type container struct {
	Name  string     `json:"name"`
	Image string     `json:"image"`
	Env   []variable `json:"env"`
}

type variable struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

var (
	widgets     = sdk.NewKind[widget]("bench.example.com/v1", "Widget")
	configMaps  = sdk.NewKind[configMap]("v1", "ConfigMap")
	accounts    = sdk.NewKind[sdk.Object]("v1", "ServiceAccount")
	deployments = sdk.NewKind[deployment]("apps/v1", "Deployment")
)

func init() { widgets.Reconcile(reconcile) }
func main() {}

func reconcile(c *sdk.Context, w *widget) error {
	labels := map[string]string{"app": w.Name}
	var d deployment
	d.Spec.Replicas, d.Spec.Selector.MatchLabels, d.Spec.Template.Labels = w.Spec.Replicas, labels, labels
	d.Spec.Template.Spec.ServiceAccountName = w.Name
	d.Spec.Template.Spec.Containers = []container{{"widget", "example.com/widget:1", []variable{{"MESSAGE", w.Spec.Message}}}}

	configMaps.Named(w.Namespace, w.Name+"-config").Apply(c, configMap{Data: map[string]string{"message": w.Spec.Message}})
	accounts.Named(w.Namespace, w.Name).Apply(c, sdk.Object{})
	deployments.Named(w.Namespace, w.Name).Apply(c, d)
	w.Status.Message = w.Spec.Message
	return nil
}
