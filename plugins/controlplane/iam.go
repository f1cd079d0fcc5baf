package main

import (
	"strings"

	"github.com/tenon/tenon/plugins/internal/openmcp"
	"github.com/tenon/tenon/sdk"
)

type iam struct {
	OIDC struct {
		DefaultProvider struct {
			RoleBindings []openmcp.Assignment `json:"roleBindings"`
		} `json:"defaultProvider"`
		ExtraProviders []openmcp.OIDC `json:"extraProviders"`
	} `json:"oidc"`
	Tokens []struct {
		openmcp.Token
		Name string `json:"name"`
	} `json:"tokens"`
}

// entry is one way into the cluster.
type entry struct {
	// key is its name in status.access.
	key     string
	meta    sdk.Meta
	spec    openmcp.AccessSpec
	request sdk.Ref[openmcp.AccessRequest]
	secret  sdk.Ref[sdk.Secret]
}

// entries lists what spec.iam asks for.
func (cp *controlPlane) entries(cfg config) ([]entry, error) {
	var entries []entry
	wanted := cp.Spec.IAM
	if bindings := wanted.OIDC.DefaultProvider.RoleBindings; len(bindings) > 0 && cfg.DefaultProvider != nil {
		cfg.DefaultProvider.RoleBindings = bindings
		entries = append(entries, cp.entry("oidc", "openmcp", openmcp.AccessSpec{OIDC: cfg.DefaultProvider}))
	}
	for _, provider := range wanted.OIDC.ExtraProviders {
		entries = append(entries, cp.entry("oidc", provider.Name, openmcp.AccessSpec{OIDC: &provider}))
	}
	for _, token := range wanted.Tokens {
		entries = append(entries, cp.entry("token", token.Name, openmcp.AccessSpec{Token: &token.Token}))
	}

	taken := map[string]string{}
	for _, e := range entries {
		switch other := taken[e.secret.Name]; other {
		case "":
			taken[e.secret.Name] = e.key
		case e.key:
			return nil, invalid("spec.iam: two entries have the key %s: rename one", e.key)
		default:
			return nil, invalid("spec.iam: %s and %s would share the Secret %s: rename one", other, e.key, e.secret.Name)
		}
	}
	return entries, nil
}

func (cp *controlPlane) entry(form, name string, spec openmcp.AccessSpec) entry {
	key, namespace, labels := form+"_"+name, cp.namespace().Name, cp.labels()
	labels[core+form+"-provider"] = openmcp.Shorten(name, maxLabel)
	spec.RequestRef = openmcp.Reference{Namespace: namespace, Name: cp.Name}
	return entry{
		key: key, meta: sdk.Meta{Labels: labels}, spec: spec,
		request: openmcp.AccessRequests.Named(namespace, openmcp.Hash(cp.Name, key)).On(platform),
		secret:  sdk.Secrets.Named(cp.Namespace, openmcp.KubeconfigName(strings.ReplaceAll(key, "_", "-")+"."+cp.Name)),
	}
}
