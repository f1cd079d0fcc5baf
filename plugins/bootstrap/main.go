// The bootstrap plugin takes a PlatformMesh to a running kcp and its tree of workspaces.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/tenon/tenon/plugins/internal/platformmesh"
	"github.com/tenon/tenon/sdk"
)

func main() {}

func init() { platformMeshes.Reconcile(reconcile) }

// installation is one pass over a PlatformMesh.
type installation struct {
	c      *sdk.Context
	mesh   *platformMesh
	config config
	kcp    values
	// extraWorkspaces are in the order of creation.
	extraWorkspaces []workspace
	connections     []connection
	// namespaces are those declared so far.
	namespaces map[string]bool
	// notes say what is awaited and holds nothing back.
	notes []string
}

func reconcile(c *sdk.Context, mesh *platformMesh) error {
	in := &installation{c: c, mesh: mesh, namespaces: map[string]bool{}}
	notReached := platformmesh.ErrNotReached
	deployment, tree, secrets, wait := in.readInput(), notReached, notReached, notReached
	if deployment == nil {
		deployment = in.deploy()
	}
	if deployment == nil {
		if tree = in.buildTree(); tree == nil {
			// Extra workspaces hold no kubeconfig back: one may stay Initializing
			// until an operator that needs its kubeconfig has acted.
			secrets = in.connect()
			tree = in.addExtraWorkspaces()
		}
	}
	if tree == nil && secrets == nil {
		wait = in.awaitResources()
	}
	in.reportWorkspaces(deployment == nil)

	// An error outranks a wait, which would leave it out of Ready.
	var failed, waiting error
	for _, err := range []error{deployment, tree, secrets, wait} {
		if sdk.IsWaiting(err) {
			waiting = cmp.Or(waiting, err)
		} else if !errors.Is(err, notReached) {
			failed = cmp.Or(failed, err)
		}
	}
	outcome := cmp.Or(failed, waiting)
	platformmesh.Report(c, "DeploymentSubroutine", deployment)
	platformmesh.Report(c, "KcpsetupSubroutine", tree, in.notes...)
	platformmesh.Report(c, "ProvidersecretSubroutine", secrets)
	platformmesh.Report(c, "WaitSubroutine", wait)
	platformmesh.Report(c, "Ready", outcome)
	return outcome
}

// awaitResources is the last gate, spec.wait.
func (in *installation) awaitResources() error {
	var awaited []sdk.Awaitable
	for _, want := range in.mesh.Spec.Wait.ResourceTypes {
		kind := anyKind
		kind.APIVersion, kind.Kind = strings.TrimPrefix(want.Group+"/"+want.Version, "/"), want.Kind
		if want.Name != "" {
			awaited = append(awaited, kind.Named(want.Namespace, want.Name).Until(want.unmet))
			continue
		}
		matches, err := kind.List(in.c, sdk.Filter{Namespace: want.Namespace, Selectors: []sdk.Selector{want.Selector}})
		if err != nil {
			return err
		}
		for _, match := range matches {
			awaited = append(awaited, kind.Named(match.Namespace, match.Name).Until(want.unmet))
		}
	}
	return in.c.Await(awaited...)
}

var anyKind = sdk.NewKind[object[struct{}]]("", "")

func (want awaitedResource) unmet(live *object[struct{}]) string {
	if want.ConditionStatus == sdk.True {
		return live.Status.Conditions.Unmet(want.ConditionType, live.Generation)
	}
	for _, condition := range live.Status.Conditions {
		if condition.Type == want.ConditionType && condition.Status == want.ConditionStatus {
			return ""
		}
	}
	return fmt.Sprintf("%s is not %s yet", want.ConditionType, want.ConditionStatus)
}

// invalid is a fault in the owner's input.
func invalid(format string, args ...any) error {
	return sdk.Because("Invalid", fmt.Errorf(format, args...))
}
