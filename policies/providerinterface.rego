# What the rules for the providerinterface plugin share. The plugin decides
# which namespaces an access rule covers. These rules keep it, whatever it
# decides, to the Credentials, sources and Regions that the platform has set up.
package tenon.lib.providerinterface

api := "k0rdent.mirantis.com/v1beta1"

system := input.config.systemNamespace

# The namespaces that may be copied from.
sources contains system

sources contains namespace if some namespace in input.config.sourceNamespaces

managed(o) if o.metadata.labels["k0rdent.mirantis.com/managed"] == "true"

region_of(credential) := object.get(credential.spec, "region", "")

copying if {
	input.parent.kind == "Credential"
	managed(input.parent)
}

copying if {
	input.parent.kind == "Credential"
	region_of(input.parent) != ""
}

platforms_own if {
	input.parent.kind == "Credential"
	input.parent.metadata.namespace == system
}

# A Credential is vouched for if it is in the system namespace,
vouched if platforms_own

# or names the same identity and Region as its namesake there.
vouched if {
	copying
	source := tenon.get(api, "Credential", system, input.parent.metadata.name)
	region_of(source) == region_of(input.parent)
	identity_of(source) == identity_of(input.parent)
}

identity_of(credential) := object.filter(credential.spec.identityRef, {"apiVersion", "kind", "name"})

# kubeconfig(region) is a Region's cluster, as input.target names it.
kubeconfig(region) := sprintf("secret:%s/%s", [system, region.spec.kubeConfig.name]) if {
	region.spec.kubeConfig.name
} else := sprintf("secret:%s/%s-kubeconfig", [region.spec.clusterDeployment.namespace, region.spec.clusterDeployment.name])

# in_own_region(namespace) holds where a vouched Credential's copies go.
in_own_region(namespace) if {
	input.target != "parent"
	namespace in {"", system, input.parent.metadata.namespace}
	vouched
	input.target == kubeconfig(tenon.get(api, "Region", "", input.parent.spec.region))
}
