package tenon.access

import data.tenon.lib

exempt contains "a Secret granted to a control plane" if {
	input.use == "read"
	lib.control_plane_secret(input.target, input.from, input.name)
}
