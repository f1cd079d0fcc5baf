# Who is a tenant, and what is a tenant's own. The guards in tenant_access.rego
# and tenant_apply.rego build on this, and so may any other file.
package tenon.lib

default parent_namespace := ""

parent_namespace := input.parent.metadata.namespace

# Only a cluster-scoped parent on the hosting cluster speaks for the platform.
tenant if parent_namespace != ""

tenant if input.home != "host"

# owns(target, namespace) holds for the parent's own namespace,
owns("parent", namespace) if namespace == parent_namespace

# for all of the cluster or workspace of a cluster-scoped parent,
owns("parent", _) if parent_namespace == ""

# and for all of a cluster whose kubeconfig is in the parent's namespace.
owns(target, _) if {
	input.home == "host"
	startswith(target, concat("", ["secret:", parent_namespace, "/"]))
}

# place names a target's namespace in a message.
place("parent", "") := "the whole cluster"

place("parent", namespace) := sprintf("namespace %s", [namespace]) if namespace != ""

place(target, "") := target if target != "parent"

place(target, namespace) := sprintf("namespace %s on %s", [namespace, target]) if {
	target != "parent"
	namespace != ""
}
