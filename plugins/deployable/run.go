package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/tenon/tenon/plugins/internal/openmcp"
	"github.com/tenon/tenon/sdk"
)

const metricsPort = "metrics-http"

var (
	deployments = sdk.NewKind[deployment]("apps/v1", "Deployment")
	services    = sdk.NewKind[service]("v1", "Service")
)

type deployment struct {
	sdk.Meta `json:"metadata"`
	Spec     struct {
		Replicas int          `json:"replicas"`
		Selector sdk.Selector `json:"selector"`
		Template podTemplate  `json:"template"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration int64 `json:"observedGeneration"`
		Replicas           int   `json:"replicas"`
		UpdatedReplicas    int   `json:"updatedReplicas"`
		AvailableReplicas  int   `json:"availableReplicas"`
	} `json:"status,omitzero"`
}

type service struct {
	sdk.Meta `json:"metadata"`
	Spec     struct {
		Type     string            `json:"type"`
		Selector map[string]string `json:"selector"`
		Ports    []port            `json:"ports"`
	} `json:"spec"`
}

// run declares the Deployment with what it needs, and says whether it is ready.
func run(c *sdk.Context, cfg config, d *deployable) error {
	meta := sdk.Meta{Labels: d.labels("controller")}
	account := openmcp.ServiceAccounts.Named(cfg.Namespace, d.runName()).Apply(c, sdk.Object{Meta: meta})
	grantRun(c, cfg, d)
	if err := account.Ready(c); openmcp.Blocked(err) {
		return err
	}
	c.NextWave()

	pod := podTemplate{sdk.Meta{Labels: d.labels("controller")}, d.pod(cfg, d.Spec.RunCommand, "run")}
	pod.Spec.ServiceAccountName, pod.Spec.Containers[0].Name = d.runName(), d.runName()
	if d.Spec.RunReplicas > 1 {
		pod.addArgs("--leader-elect=true")
	}
	spread(cfg, d, &pod)
	serveMetrics(c, cfg, d, &pod)
	if err := mountWebhookCertificate(c, cfg, d, &pod); err != nil {
		return err
	}

	wanted := deployment{Meta: meta}
	wanted.Spec.Replicas, wanted.Spec.Selector, wanted.Spec.Template = d.Spec.RunReplicas, sdk.Selector{MatchLabels: meta.Labels}, pod
	return deployments.Named(cfg.Namespace, d.runName()).Apply(c, wanted, sdk.Background).Until(rolledOut).Ready(c)
}

func rolledOut(live *deployment) string {
	switch want, has := live.Spec.Replicas, live.Status; {
	case has.ObservedGeneration < live.Generation:
		return "its controller has not seen the latest change"
	case has.Replicas != want || has.UpdatedReplicas != want || has.AvailableReplicas != want:
		return fmt.Sprintf("want %d replicas, have %d with %d updated and %d available", want, has.Replicas, has.UpdatedReplicas, has.AvailableReplicas)
	}
	return ""
}

func (p *podTemplate) addArgs(args ...string) {
	p.Spec.Containers[0].Args = append(p.Spec.Containers[0].Args, args...)
}

func spread(cfg config, d *deployable, pod *podTemplate) {
	own := map[string]string{"openmcp.cloud/topology": d.runName(), "openmcp.cloud/topology-ns": cfg.Namespace}
	for _, constraint := range d.Spec.TopologySpreadConstraints {
		constraint["labelSelector"] = sdk.Selector{MatchLabels: own}
		pod.Spec.TopologySpreadConstraints = append(pod.Spec.TopologySpreadConstraints, constraint)
		maps.Copy(pod.Labels, own)
	}
}

func serveMetrics(c *sdk.Context, cfg config, d *deployable, pod *podTemplate) {
	d.Status.Metrics.ServiceRef = openmcp.Reference{}
	if d.Spec.Metrics.Disabled {
		return
	}
	number := cmp.Or(d.Spec.Metrics.Port, 8080)
	pod.addArgs("--metrics-bind-address=:"+strconv.Itoa(number), "--metrics-secure=false")
	pod.Spec.Containers[0].Ports = []port{{Name: metricsPort, Protocol: "TCP", ContainerPort: number}}
	pod.Annotations = map[string]string{
		"prometheus.io/scrape": "true",
		"prometheus.io/port":   strconv.Itoa(number),
		"prometheus.io/path":   cmp.Or(d.Spec.Metrics.Path, "/metrics"),
	}

	s := service{Meta: sdk.Meta{Labels: d.labels("controller")}}
	s.Spec.Type, s.Spec.Selector = "ClusterIP", s.Labels
	s.Spec.Ports = []port{{Name: metricsPort, Protocol: "TCP", Port: number, TargetPort: metricsPort}}
	ref := services.Named(cfg.Namespace, openmcp.Shorten(d.runName(), 55)+"-metrics").Apply(c, s, sdk.Background)
	d.Status.Metrics.ServiceRef = openmcp.Reference{Namespace: ref.Namespace, Name: ref.Name}
}

// mountWebhookCertificate mounts the Secret that an init Job may have left.
func mountWebhookCertificate(c *sdk.Context, cfg config, d *deployable, pod *podTemplate) error {
	const volume = "webhook-tls"
	secret, err := sdk.Secrets.Named(cfg.Namespace, openmcp.Shorten(d.Name, 51)+"-webhook-tls").Get(c)
	if secret == nil || slices.ContainsFunc(pod.Spec.Volumes, func(own sdk.Map) bool { return own["name"] == volume }) {
		return err
	}
	mounts := &pod.Spec.Containers[0].VolumeMounts
	*mounts = append(*mounts, sdk.Map{"name": volume, "mountPath": "/tmp/k8s-webhook-server/serving-certs", "readOnly": true})
	pod.Spec.Volumes = append(pod.Spec.Volumes, sdk.Map{"name": volume, "secret": sdk.Map{"secretName": secret.Name}})
	return nil
}
