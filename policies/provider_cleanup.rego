# See provider.rego. examples/workspace_approval.rego asks for an approval first.
package tenon.cleanup

import data.tenon.lib

exempt contains "a workspace goes with its Provider" if {
	input.reason == "parentDeleted"
	lib.provider_owns_workspace(input.object)
}
