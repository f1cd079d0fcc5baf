package main

import (
	"slices"

	"github.com/tenon/tenon/plugins/internal/openmcp"
	"github.com/tenon/tenon/sdk"
)

type podTemplate struct {
	sdk.Meta `json:"metadata"`
	Spec     podSpec `json:"spec"`
}

type podSpec struct {
	ServiceAccountName        string                   `json:"serviceAccountName"`
	RestartPolicy             string                   `json:"restartPolicy,omitzero"`
	ImagePullSecrets          []openmcp.LocalReference `json:"imagePullSecrets,omitempty"`
	Containers                [1]container             `json:"containers"`
	Volumes                   []sdk.Map                `json:"volumes,omitempty"`
	TopologySpreadConstraints []sdk.Map                `json:"topologySpreadConstraints,omitempty"`
}

type container struct {
	Name            string    `json:"name"`
	Image           string    `json:"image"`
	ImagePullPolicy string    `json:"imagePullPolicy"`
	Args            []string  `json:"args"`
	Env             []envVar  `json:"env"`
	Ports           []port    `json:"ports,omitempty"`
	VolumeMounts    []sdk.Map `json:"volumeMounts,omitempty"`
}

// port is a container's or a Service's.
type port struct {
	Name          string `json:"name"`
	Protocol      string `json:"protocol"`
	ContainerPort int    `json:"containerPort,omitzero"`
	Port          int    `json:"port,omitzero"`
	TargetPort    string `json:"targetPort,omitzero"`
}

type envVar struct {
	Name      string  `json:"name"`
	Value     string  `json:"value,omitzero"`
	ValueFrom sdk.Map `json:"valueFrom,omitzero"`
}

var podFacts = []envVar{
	fromField("POD_NAME", "metadata.name"),
	fromField("POD_NAMESPACE", "metadata.namespace"),
	fromField("POD_IP", "status.podIP"),
	fromField("POD_SERVICE_ACCOUNT_NAME", "spec.serviceAccountName"),
}

func fromField(name, path string) envVar {
	return envVar{Name: name, ValueFrom: sdk.Map{"fieldRef": sdk.Map{"apiVersion": "v1", "fieldPath": path}}}
}

// pod is what the Job's Pods and the Deployment's have in common.
func (d *deployable) pod(cfg config, command []string, defaultCommand string) podSpec {
	if len(command) == 0 {
		command = []string{defaultCommand}
	}
	return podSpec{
		ImagePullSecrets: d.Spec.ImagePullSecrets,
		Volumes:          d.Spec.ExtraVolumes,
		Containers: [1]container{{
			Image:           d.Spec.Image,
			ImagePullPolicy: "IfNotPresent",
			Args:            append(command, "--environment="+cfg.Environment, "--verbosity="+d.Spec.Verbosity, "--provider-name="+d.Name),
			Env:             slices.Concat(d.Spec.Env, podFacts),
			VolumeMounts:    d.Spec.ExtraVolumeMounts,
		}},
	}
}
