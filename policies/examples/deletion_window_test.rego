package tenon.deletion_window_test

import data.tenon.cleanup

held(now) if {
	cluster := {"apiVersion": "clusters.openmcp.cloud/v1alpha1", "kind": "Cluster"}
	count(cleanup.hold) > 0 with input as {"plugin": "scheduler", "object": cluster, "now": now}
}

test_working_hours if {
	not held("2030-01-07T09:00:00Z")
	not held("2030-01-11T16:59:59Z")
}

test_night if {
	held("2030-01-07T08:59:59Z")
	held("2030-01-07T17:00:00Z")
}

test_weekend if held("2030-01-12T12:00:00Z")
