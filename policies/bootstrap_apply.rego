# What a PlatformMesh may write. See bootstrap.rego.
package tenon.apply

import data.tenon.lib

exempt contains "a platform's kubeconfig" if {
	lib.bootstrap_platform
	input.object.kind == "Secret"
	object.keys(input.object.data) == {"kubeconfig"}
	not input.adopting
}

# tenon.access has found that this kcp's kubeconfig is the PlatformMesh's to use.
exempt contains "a PlatformMesh's own kcp" if {
	input.plugin == "bootstrap"
	startswith(input.target, "kcp:")
}

exempt_source contains source if {
	lib.bootstrap_platform
	some source in input.sources
	source.kind == "Secret"
	lib.bootstrap_credential(source.name)
}

# A Kubeconfig beside someone else's kcp would be a key to it.
deny contains msg if {
	input.plugin == "bootstrap"
	input.target == "parent"
	not lib.bootstrap_platform
	guarded_namespace != lib.parent_namespace
	msg := lib.bootstrap_confined(guarded_namespace)
}
