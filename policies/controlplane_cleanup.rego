package tenon.cleanup

import data.tenon.lib

exempt contains "a control plane's Namespace goes with it" if {
	input.reason == "parentDeleted"
	lib.on_platform(input.target)
	lib.control_plane_namespace(input.object)
}
