package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenon/tenon/conformance/internal/kcp"
	"github.com/tenon/tenon/conformance/internal/kube"
)

const (
	bootstrapExample = "deploy/examples/bootstrap"
	providerExample  = "deploy/examples/managedprovider"
)

func showPlatform(ctx context.Context, env *environment) error {
	heading("A PlatformMesh and a ManagedProvider, applied together, reach Ready")
	return step(ctx, "applying "+bootstrapExample+" and "+providerExample, func(ctx context.Context) error {
		applied, err := env.apply(ctx, bootstrapExample, providerExample)
		if err != nil {
			return err
		}
		if len(applied["PlatformMesh"]) == 0 || len(applied["ManagedProvider"]) == 0 {
			return errors.New("they lack a PlatformMesh or a ManagedProvider")
		}
		for _, o := range slices.Concat(applied["PlatformMesh"], applied["ManagedProvider"]) {
			say("%s", o.Ref())
			if err := followUntilReady(ctx, env, o); err != nil {
				return err
			}
		}
		return nil
	})
}

// followUntilReady prints each thing that the object waits for.
func followUntilReady(ctx context.Context, env *environment, o kube.Object) error {
	const width = 110
	shown := map[string]bool{"": true}
	_, err := env.await(ctx, o, func(live kube.Object) error {
		ready := live.Condition("Ready")
		if ready.Status == metav1.ConditionTrue && ready.ObservedGeneration == live.GetGeneration() {
			return nil
		}
		line := ready.Message
		if runes := []rune(line); len(runes) > width {
			line = string(runes[:width-3]) + "..."
		}
		if !shown[line] {
			shown[line] = true
			say("  waits: %s", line)
		}
		return fmt.Errorf("%s is not Ready: %s", live.Ref(), ready.Message)
	})
	if err == nil {
		say("  Ready")
	}
	return err
}

func showTree(ctx context.Context, env *environment) error {
	heading("The workspace tree")
	return step(ctx, "read from the kcp stand-in", func(ctx context.Context) error {
		rows, err := subtree(ctx, env.kcp.Client, "root", "")
		if err != nil {
			return err
		}
		fmt.Println()
		table(append([][]string{{"WORKSPACE", "TYPE", "PHASE"}, {"root", "", ""}}, rows...))
		return nil
	})
}

func subtree(ctx context.Context, admin *kube.Client, path, indent string) (rows [][]string, err error) {
	inside, err := kcp.In(admin, path)
	if err != nil {
		return nil, err
	}
	children, err := inside.List(ctx, kube.Workspace, "")
	if meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
		return nil, nil // its type does not bind the tenancy API
	} else if err != nil {
		return nil, err
	}
	for i, child := range children {
		branch, below := "├── ", "│   "
		if i == len(children)-1 {
			branch, below = "└── ", "    "
		}
		childPath, phase := path+":"+child.GetName(), child.Text("status.phase")
		if phase != "Ready" {
			return nil, fmt.Errorf("workspace %s has the phase %q", childPath, phase)
		}
		descendants, err := subtree(ctx, admin, childPath, indent+below)
		if err != nil {
			return nil, err
		}
		rows = append(append(rows, []string{indent + branch + child.GetName(), child.Text("spec.type.name"), phase}), descendants...)
	}
	return rows, nil
}
