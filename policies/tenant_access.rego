# A tenant neither reads the Secrets of others nor uses their kubeconfigs.
#
# To let one through, add to this package, in any file:
#
#	exempt contains "why" if { ... }
package tenon.access

import data.tenon.lib

guarded_secret if {
	input.kind == "Secret"
	input.group == ""
	lib.tenant
	count(exempt) == 0
}

deny contains msg if {
	input.use == "read"
	input.kind == "Secret"
	not lib.owns(input.target, input.from)
	guarded_secret
	msg := sprintf(
		"a tenant may not read Secrets in %s: keep the Secret beside the parent, or have a policy add to tenon.access.exempt",
		[lib.place(input.target, input.from)],
	)
}

deny contains msg if {
	input.use == "target"
	input.kind == "Secret"
	not kubeconfig_is_beside_parent
	guarded_secret
	msg := sprintf(
		"a tenant may not use the kubeconfig in Secret %s/%s: keep it beside the parent, or have a policy add to tenon.access.exempt",
		[input.from, input.name],
	)
}

# Kubeconfig Secrets are on the hosting cluster, where a namespace of the same
# name is not that of a parent that lives elsewhere.
kubeconfig_is_beside_parent if {
	input.home == "host"
	input.from == lib.parent_namespace
}

# Declares the set, which is empty until another file adds to it.
exempt contains "" if false
