# What a PlatformMesh may read. See bootstrap.rego.
package tenon.access

import data.tenon.lib

exempt contains "a platform's own credentials" if {
	lib.bootstrap_platform
	lib.bootstrap_credential(input.name)
}

deny contains msg if {
	input.plugin == "bootstrap"
	input.use == "read"
	input.target == "parent"
	not lib.bootstrap_platform
	msg := lib.bootstrap_confined(input.from)
}
