# What the providerinterface plugin may write. See providerinterface.rego.
package tenon.apply

import data.tenon.lib.providerinterface

exempt_source contains source if {
	input.plugin == "providerinterface"
	some source in input.sources
	source.kind == "Secret"
	source.target == "parent"
	source.namespace in providerinterface.sources
	source.name == input.object.metadata.name
	providerinterface.vouched
}

exempt contains "a Credential writes its copies in its Region" if {
	input.plugin == "providerinterface"
	providerinterface.in_own_region(object.get(input.object.metadata, "namespace", ""))
	not adopts_what_is_no_copy
}

# A tenant can put tenon.dev/adopt on the Credential in its namespace.
adopts_what_is_no_copy if {
	input.adopting == true
	not providerinterface.managed(input.existing)
	not providerinterface.platforms_own
}

# The plugin's grant for custom kinds also covers RBAC, webhooks and CRDs.
deny contains msg if {
	input.plugin == "providerinterface"
	endswith(split(input.object.apiVersion, "/")[0], ".k8s.io")
	msg := sprintf("%s is one of Kubernetes' own kinds, and no part of an identity", [input.object.kind])
}
