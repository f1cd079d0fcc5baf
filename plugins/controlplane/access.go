package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tenon/tenon/plugins/internal/openmcp"
	"github.com/tenon/tenon/sdk"
)

// grantAccess declares an AccessRequest for each entry, and a copy of its Secret.
func grantAccess(c *sdk.Context, cfg config, cp *controlPlane, entries []entry) (first error) {
	c.NextWave() // this wave is for the ClusterRequests of others; see finalize
	for i, e := range entries {
		entries[i].request = e.request.Apply(c, openmcp.AccessRequest{Meta: e.meta, Spec: e.spec}).Until(granted)
	}
	c.NextWave()

	cp.Status.Access = map[string]openmcp.LocalReference{}
	for _, e := range entries {
		err := e.deliver(c)
		if copied, _ := e.secret.Ours(c); copied { // a failure to read is in err too
			cp.Status.Access[e.key] = openmcp.LocalReference{Name: e.secret.Name}
		}
		first = cmp.Or(first, condition(c, conditionType("AccessReady", e.key), err))
	}

	const all = "AllAccessReady"
	err := condition(c, all, cmp.Or(first, awaitRemoved(c, entries)))
	if err == nil && cfg.DefaultProvider == nil && len(cp.Spec.IAM.OIDC.DefaultProvider.RoleBindings) > 0 {
		c.Condition(all, sdk.True, defaultReason(all, sdk.True), "spec.iam.oidc.defaultProvider has no effect: the platform has no default OIDC provider")
	}
	return err
}

// granted says why a request is not granted as it now stands.
func granted(r *openmcp.AccessRequest) string {
	if why := objection(r.Status.Conditions); why != "" {
		return why
	}
	if r.Status.Phase != openmcp.Granted || r.Status.ObservedGeneration != r.Generation || r.Status.SecretRef.Name == "" {
		return "not granted yet"
	}
	return ""
}

// deliver copies the request's Secret, and says why the entry is not ready.
func (e entry) deliver(c *sdk.Context) error {
	e.secret.Keep(c)
	pending := e.request.Ready(c)
	if openmcp.Blocked(pending) {
		return pending
	}
	pending = sdk.Because("WaitingForAccessRequest", pending)
	live, err := e.request.Get(c)
	if live == nil || live.Status.SecretRef.Name == "" {
		return cmp.Or(err, pending)
	}

	from := sdk.Secrets.Named(live.Namespace, live.Status.SecretRef.Name).On(platform)
	source, err := from.Get(c)
	if source == nil {
		return cmp.Or(err, pending, waitingFor("AccessRequest", "%s does not exist", from))
	}
	data := map[string]sdk.Value{}
	for key := range source.Keys {
		data[key] = from.Key(key)
	}
	copying := e.secret.Apply(c, sdk.Secret{Meta: e.meta, Type: "Opaque", Data: data}).Exists().Ready(c)
	copied, err := e.secret.Ours(c)
	switch {
	case openmcp.Blocked(copying):
		return copying
	case copied: // and being brought up to date is no reason to be unready
		return pending
	}
	return cmp.Or(err, pending, sdk.Because("WaitingForAccessRequest", copying))
}

// awaitRemoved waits for the requests of entries that the spec no longer has. The host deletes them.
func awaitRemoved(c *sdk.Context, entries []entry) error {
	written, err := c.Inventory()
	if err != nil {
		return err
	}
	for _, ref := range written {
		if ref.Kind != openmcp.AccessRequests.Kind || slices.ContainsFunc(entries, func(e entry) bool { return e.request.Name == ref.Name }) {
			continue
		}
		if live, err := ref.Get(c); err != nil {
			return fmt.Errorf("look for a removed entry's request: %w", err)
		} else if live != nil {
			return waitingFor("AccessRequestDeletion", "%s is being deleted", ref)
		}
	}
	return nil
}
