package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	core "github.com/kcp-dev/kcp/sdk/apis/core/v1alpha1"
	tenancy "github.com/kcp-dev/kcp/sdk/apis/tenancy/v1alpha1"

	"github.com/tenon/tenon/sdk"
)

var (
	workspaces     = sdk.NewKind[tenancy.Workspace]("tenancy.kcp.io/v1alpha1", "Workspace")
	workspaceTypes = sdk.NewKind[tenancy.WorkspaceType]("tenancy.kcp.io/v1alpha1", "WorkspaceType")
)

const (
	root       = "root"
	systemPath = "root:platform-mesh-system"

	ready = string(core.LogicalClusterPhaseReady)
	// Phases that are reported where kcp has none.
	pending  = "Pending"
	deleting = "Deleting"
	unknown  = "Unknown"
)

type typeRef = tenancy.WorkspaceTypeReference

type workspace struct {
	Path string
	Type typeRef
}

type workspaceStatus struct {
	Name  string `json:"name"`
	Phase string `json:"phase"`
}

var (
	systemWorkspace    = workspace{systemPath, rootType("universal")}
	orgsWorkspace      = workspace{"root:orgs", rootType("orgs")}
	providersWorkspace = workspace{"root:providers", rootType("providers")}
	// The home of the Providers that name no other.
	defaultProviderHome = workspace{"root:providers:system", rootType("provider")}

	ownWorkspaces = []workspace{systemWorkspace, orgsWorkspace, providersWorkspace, defaultProviderHome}
)

// workspaceType names other types in root.
type workspaceType struct {
	name, extends, child string
	initializer          bool
	parents              []string
	binds                []tenancy.APIExportReference
}

var (
	bindCore      = tenancy.APIExportReference{Path: systemPath, Export: coreExport}
	bindProviders = tenancy.APIExportReference{Path: systemPath, Export: providersExport}
	bindTenancy   = tenancy.APIExportReference{Path: root, Export: tenancyExport}
	bindTopology  = tenancy.APIExportReference{Path: root, Export: "topology.kcp.io"}

	// earlyTypes need only root's exports.
	earlyTypes = []workspaceType{
		{name: "security", initializer: true},
		{name: "providers", child: "provider", binds: list(bindTenancy, bindTopology)},
	}
	lateTypes = []workspaceType{
		{name: "orgs", extends: "universal", child: "org", binds: list(bindCore)},
		{name: "org", extends: "security", child: "account", parents: list("orgs"), binds: list(bindCore, bindTenancy, bindTopology)},
		{name: "account", extends: "universal", child: "account", parents: list("org", "account"), binds: list(bindCore, bindTenancy, bindTopology)},
		{name: "provider", parents: list("providers"), binds: list(bindCore, bindProviders)},
	}
)

func list[T any](items ...T) []T { return items }

func rootType(name string) typeRef { return typeRef{Path: root, Name: tenancy.WorkspaceTypeName(name)} }

// inside is a workspace, as kcp's administrator.
func (in *installation) inside(path string) sdk.Target {
	return sdk.Target{
		Secret: sdk.KubeconfigSecret{Namespace: in.kcp.Namespace, Name: adminKubeconfig, Key: kubeconfigKey},
		Server: in.internalURL(),
		Path:   path,
		Anchor: sdk.Anchor{APIVersion: rootShards.APIVersion, Kind: rootShards.Kind, Namespace: in.kcp.Namespace, Name: rootShardName},
	}
}

// buildTree makes what every platform has in kcp. A type is a wave ahead of its
// workspaces, which kcp refuses until it has seen the type.
func (in *installation) buildTree() error {
	identity, err := in.tenancyIdentity()
	if err != nil {
		return err
	}
	if err := in.addTypes(earlyTypes); err != nil {
		return err
	}
	if err := in.c.Await(in.declareWorkspace(systemWorkspace), in.declareWorkspace(providersWorkspace)); err != nil {
		return err
	}
	if err := in.publishAPIs(identity); err != nil {
		return err
	}
	if err := in.addTypes(lateTypes); err != nil {
		return err
	}
	if err := in.c.Await(in.declareWorkspace(orgsWorkspace)); err != nil {
		return err
	}
	return in.c.Await(in.declareWorkspace(defaultProviderHome))
}

func (in *installation) addTypes(types []workspaceType) error {
	var wave []sdk.Awaitable
	for _, t := range types {
		extra, err := in.extraBindings(t)
		if err != nil {
			return err
		}
		spec := tenancy.WorkspaceTypeSpec{Initializer: t.initializer, DefaultAPIBindings: slices.Concat(t.binds, extra)}
		if t.extends != "" {
			spec.Extend.With = list(rootType(t.extends))
		}
		if t.child != "" {
			spec.DefaultChildWorkspaceType = new(rootType(t.child))
			spec.LimitAllowedChildren = &tenancy.WorkspaceTypeSelector{Types: list(rootType(t.child))}
		}
		for _, parent := range t.parents {
			spec.LimitAllowedParents = cmp.Or(spec.LimitAllowedParents, new(tenancy.WorkspaceTypeSelector))
			spec.LimitAllowedParents.Types = append(spec.LimitAllowedParents.Types, rootType(parent))
		}
		wave = append(wave, workspaceTypes.Named("", t.name).On(in.inside(root)).Apply(in.c, tenancy.WorkspaceType{Spec: spec}).Exists())
	}
	return in.c.Await(wave...)
}

// extraBindings leaves out those into a workspace that is not there yet. kcp
// would refuse the type, and that workspace may itself need the type.
func (in *installation) extraBindings(t workspaceType) (extra []tenancy.APIExportReference, err error) {
	for _, binding := range in.mesh.Spec.KCP.ExtraDefaultAPIBindings {
		export := binding.APIExportReference
		if binding.WorkspaceTypePath != root+":"+t.name || slices.Contains(t.binds, export) || slices.Contains(extra, export) {
			continue
		}
		phase, err := in.phase(export.Path)
		if err != nil {
			return nil, err
		}
		if in.c.Preview || !slices.Contains(list(pending, deleting, string(core.LogicalClusterPhaseScheduling)), phase) {
			extra = append(extra, export)
		} else {
			in.notes = append(in.notes, fmt.Sprintf("type %s will bind %s once workspace %s exists", t.name, export.Export, export.Path))
		}
	}
	return extra, nil
}

// planExtraWorkspaces checks them, and puts parents first.
func (in *installation) planExtraWorkspaces() error {
	for i, extra := range in.mesh.Spec.KCP.ExtraWorkspaces {
		known := slices.Concat(ownWorkspaces, in.extraWorkspaces)
		switch same := slices.IndexFunc(known, func(w workspace) bool { return w.Path == extra.Path }); {
		case same < 0:
			in.extraWorkspaces = append(in.extraWorkspaces, extra)
		case known[same].Type != extra.Type:
			return invalid("spec.kcp.extraWorkspaces[%d]: %s already has type %s", i, extra.Path, known[same].Type)
		}
	}
	slices.SortStableFunc(in.extraWorkspaces, func(a, b workspace) int { return a.depth() - b.depth() })
	return nil
}

func (w workspace) depth() int { return strings.Count(w.Path, ":") }

// addExtraWorkspaces declares each one whose parent is Ready, a wave for each depth.
func (in *installation) addExtraWorkspaces() error {
	var awaited []sdk.Awaitable
	for i, extra := range in.extraWorkspaces {
		if i > 0 && extra.depth() > in.extraWorkspaces[i-1].depth() {
			in.c.NextWave()
		}
		parent, _ := split(extra.Path)
		switch phase, err := in.phase(parent); {
		case err != nil:
			return err
		case phase == ready || in.c.Preview:
			awaited = append(awaited, in.declareWorkspace(extra))
		default:
			awaited = append(awaited, blocked{sdk.Wait("workspace %s: its parent is %s", extra.Path, phase)})
		}
	}
	return in.c.Await(awaited...)
}

// blocked stands for an object that cannot be declared yet.
type blocked struct{ why error }

func (b blocked) Ready(*sdk.Context) error { return b.why }

func split(path string) (parent, name string) {
	cut := strings.LastIndex(path, ":")
	return path[:max(cut, 0)], path[cut+1:]
}

func (in *installation) workspace(path string) sdk.Ref[tenancy.Workspace] {
	parent, name := split(path)
	return workspaces.Named("", name).On(in.inside(parent))
}

func (in *installation) declareWorkspace(w workspace) sdk.Awaitable {
	return in.workspace(w.Path).Apply(in.c, tenancy.Workspace{Spec: tenancy.WorkspaceSpec{Type: &w.Type}}).Until(func(live *tenancy.Workspace) string {
		switch phase := phaseOf(live); {
		case phase == ready:
			return ""
		case len(live.Status.Initializers) > 0:
			return fmt.Sprintf("is %s, and waits for the initializers %v", phase, live.Status.Initializers)
		default:
			return "is " + phase
		}
	})
}

// phase walks down from the top, and so never asks a workspace that cannot answer.
func (in *installation) phase(path string) (string, error) {
	parent, _ := split(path)
	if parent == "" {
		return ready, nil
	}
	if above, err := in.phase(parent); above != ready || err != nil {
		return pending, err
	}
	live, err := in.workspace(path).Get(in.c)
	return phaseOf(live), err
}

func phaseOf(live *tenancy.Workspace) string {
	switch {
	case live == nil || live.Status.Phase == "":
		return pending
	case live.DeletionTimestamp != nil: // kcp leaves the phase at Ready
		return deleting
	}
	return string(live.Status.Phase)
}

// reportWorkspaces asks kcp, if that is running. Otherwise what was known is no longer.
func (in *installation) reportWorkspaces(running bool) {
	status := &in.mesh.Status
	if !running {
		for i := range status.KCPWorkspaces {
			status.KCPWorkspaces[i].Phase = unknown
		}
		return
	}
	status.KCPWorkspaces = nil
	for _, w := range slices.Concat(ownWorkspaces, in.extraWorkspaces) {
		phase, err := in.phase(w.Path)
		if err != nil { // the host reports it
			phase = unknown
		}
		status.KCPWorkspaces = append(status.KCPWorkspaces, workspaceStatus{w.Path, phase})
	}
}
