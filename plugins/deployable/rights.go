package main

import (
	"slices"
	"strings"

	"github.com/tenon/tenon/plugins/internal/openmcp"
	"github.com/tenon/tenon/sdk"
)

// permissions is what the configuration adds to the built-in rights.
type permissions struct {
	Kind         string         `json:"kind"`
	Name         string         `json:"name"`
	Rules        []openmcp.Rule `json:"rules"`
	InitRules    []openmcp.Rule `json:"initRules"`
	ClusterAdmin bool           `json:"clusterAdmin"`
}

func (cfg config) permissionsOf(d *deployable) (sum permissions) {
	for _, p := range cfg.Permissions {
		if (p.Kind == "" || p.Kind == d.Kind) && (p.Name == "" || p.Name == d.Name) {
			sum.Rules, sum.InitRules = append(sum.Rules, p.Rules...), append(sum.InitRules, p.InitRules...)
			sum.ClusterAdmin = sum.ClusterAdmin || p.ClusterAdmin
		}
	}
	return sum
}

// allow makes a rule from words separated by spaces.
func allow(verbs, group, resources string, names ...string) openmcp.Rule {
	return openmcp.Rule{Verbs: strings.Fields(verbs), APIGroups: []string{group}, Resources: strings.Fields(resources), ResourceNames: names}
}

// ownObject lets a deployable read its own object and report in its status.
func (d *deployable) ownObject() []openmcp.Rule {
	plural := strings.ToLower(d.Kind) + "s"
	return []openmcp.Rule{
		allow("get list watch", "openmcp.cloud", plural, d.Name),
		allow("get update patch", "openmcp.cloud", plural+"/status", d.Name),
	}
}

func grantInit(c *sdk.Context, cfg config, d *deployable) {
	rbac, account, extra := openmcp.RBAC{Labels: d.labels("init-job")}, openmcp.Account(cfg.Namespace, d.initName()), cfg.permissionsOf(d)
	grantInNamespace(c, rbac, account, allow("create update patch delete", "", "secrets configmaps"), allow("get", "", "secrets configmaps"))
	grantEverywhere(c, rbac, account, extra.ClusterAdmin, slices.Concat(d.ownObject(), []openmcp.Rule{
		allow("get list watch create update patch", "apiextensions.k8s.io", "customresourcedefinitions"),
		allow("get create update patch", "admissionregistration.k8s.io", "validatingwebhookconfigurations mutatingwebhookconfigurations"),
	}, extra.InitRules))
}

func grantRun(c *sdk.Context, cfg config, d *deployable) {
	rbac, account, extra := openmcp.RBAC{Labels: d.labels("controller")}, openmcp.Account(cfg.Namespace, d.runName()), cfg.permissionsOf(d)
	if d.Spec.RunReplicas > 1 {
		grantInNamespace(c, rbac, account, allow("get create update", "coordination.k8s.io", "leases"))
	}
	rules := append(d.ownObject(), allow("create patch", "", "events"))
	if d.Kind == "ClusterProvider" {
		rules = append(rules,
			allow("get list watch update patch", "clusters.openmcp.cloud", "clusters clusters/status"),
			allow("get list watch create update patch delete", "clusters.openmcp.cloud", "clusterprofiles"))
	}
	grantEverywhere(c, rbac, account, extra.ClusterAdmin, append(rules, extra.Rules...))
}

func grantInNamespace(c *sdk.Context, rbac openmcp.RBAC, account openmcp.Subject, rules ...openmcp.Rule) {
	role, _ := rbac.Role(c, account.Namespace, account.Name, rules)
	rbac.Bind(c, role.Name, role, account)
}

func grantEverywhere(c *sdk.Context, rbac openmcp.RBAC, account openmcp.Subject, admin bool, rules []openmcp.Rule) {
	name, role := "openmcp.cloud:"+account.Name, openmcp.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"}
	if !admin {
		role, _ = rbac.Role(c, "", name, rules)
	}
	rbac.Bind(c, name, role, account)
}
