package tenon.protect_test

import data.tenon.cleanup

config_map(labels) := {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings", "labels": labels}}

test_a_protected_object_is_held if {
	held := cleanup.hold with input.object as config_map({"example.com/protected": "true"})
	held == {"settings is protected: remove its label example.com/protected"}
}

test_other_objects_are_deleted if {
	count(cleanup.hold) == 0 with input.object as config_map({})
}
