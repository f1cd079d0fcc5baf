package main

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/tenon/tenon/conformance/internal/kube"
)

const (
	schedulerExample = "deploy/examples/scheduler"
	examplePolicy    = "policies/examples/region_pinning.rego"
)

var clusters = kube.Kind{APIVersion: "clusters.openmcp.cloud/v1alpha1", Kind: "Cluster"}

func showPlacement(ctx context.Context, env *environment) error {
	heading("The scheduler places requests on clusters")
	return step(ctx, "applying "+schedulerExample, func(ctx context.Context) error {
		applied, err := env.apply(ctx, schedulerExample)
		if err != nil {
			return err
		}
		if len(applied["ClusterRequest"]) == 0 {
			return errors.New("there is no ClusterRequest in it")
		}
		rows := [][]string{{"REQUEST", "PURPOSE", "PHASE", "CLUSTER", "TENANCY"}}
		for _, request := range applied["ClusterRequest"] {
			if request, err = env.await(ctx, request, granted); err != nil {
				return err
			}
			cluster, err := env.cluster.Get(ctx, clusters.Named(request.Text("status.cluster.namespace"), request.Text("status.cluster.name")))
			if err != nil {
				return err
			}
			rows = append(rows, []string{request.GetName(), request.Text("spec.purpose"), request.Text("status.phase"), cluster.GetName(), cluster.Text("spec.tenancy")})
		}
		fmt.Println()
		table(rows)
		return nil
	})
}

func granted(request kube.Object) error {
	if request.Text("status.phase") != "Granted" {
		return fmt.Errorf("%s is not Granted: %s", request.Ref(), request.Condition("Ready").Message)
	}
	return nil
}

const pinnedRequest = `
apiVersion: clusters.openmcp.cloud/v1alpha1
kind: ClusterRequest
metadata:
  name: payroll
  namespace: default
  labels: {example.com/region: antarctica}
spec: {purpose: workload}
`

func showRefusal(ctx context.Context, env *environment) error {
	heading("A policy refuses one: " + examplePolicy)
	return step(ctx, "applying a request that is pinned to a region with no cluster", func(ctx context.Context) error {
		applied, err := env.cluster.Apply(ctx, pinnedRequest)
		if err != nil {
			return err
		}
		request, err := env.await(ctx, applied[0], func(request kube.Object) error {
			if why := request.Condition("Ready").Message; request.Text("status.phase") != "Granted" && !strings.Contains(why, path.Base(examplePolicy)) {
				return fmt.Errorf("%s does not name the policy: %q", request.Ref(), why)
			}
			return nil
		})
		if err != nil {
			return err
		}
		if granted(request) == nil {
			return errors.New("it was placed all the same")
		}
		say("%s is %s: %s", request.GetName(), request.Text("status.phase"), request.Condition("Ready").Message)
		return nil
	})
}
