# What the providerinterface plugin may read. See providerinterface.rego.
package tenon.access

import data.tenon.lib.providerinterface

exempt contains "a Credential reads the source of a copy" if {
	input.plugin == "providerinterface"
	input.use == "read"
	input.target == "parent"
	input.from in providerinterface.sources
	providerinterface.vouched
}

exempt contains "the platform's Credential looks for an identity that it does not copy" if {
	input.plugin == "providerinterface"
	input.use == "read"
	providerinterface.platforms_own
	not providerinterface.copying
}

exempt contains "a Credential reads its copies in its Region" if {
	input.plugin == "providerinterface"
	input.use == "read"
	providerinterface.in_own_region(input.from)
}

# Any Region's, since a Credential that has lost its grant or its Region must
# still take its copies back. This alone lets it read or write no Secret there.
exempt contains "the kubeconfig is a Region's" if {
	input.plugin == "providerinterface"
	input.use == "target"
	input.server == ""
	some region in tenon.list(providerinterface.api, "Region", "")
	input.target == providerinterface.kubeconfig(region)
}

# An identity's namespaceFieldPath can name any namespace.
deny contains msg if {
	input.plugin == "providerinterface"
	input.use == "read"
	input.target == "parent"
	input.from != ""
	providerinterface.copying
	not input.from in providerinterface.sources
	count(exempt) == 0
	msg := sprintf("nothing is copied from namespace %s: add it to sourceNamespaces in the plugin's configuration", [input.from])
}
