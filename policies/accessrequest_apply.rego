# An AccessRequest's kubeconfig is made of its Cluster's address and its own account's token.
package tenon.apply

import data.tenon.lib

exempt_source contains source if {
	some source in input.sources
	source.kind == "Secret"
	source.target == "parent"
	startswith(source.path, "$cluster/")
	lib.reaches_kubeconfig(source.namespace, source.name)
}

exempt_source contains source if {
	some source in input.sources
	source.kind == "ServiceAccount"
	source.namespace == "accessrequests"
	[namespace, name] := split(trim_prefix(source.target, "secret:"), "/")
	lib.reaches_kubeconfig(namespace, name)
}
