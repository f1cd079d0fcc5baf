package tenon.access_rights_test

import data.tenon.apply

denied(plugin, fields) if {
	some msg in apply.deny with input as {"plugin": plugin, "home": "host", "target": "parent", "sources": [], "parent": {}, "object": fields}
	startswith(msg, "an AccessRequest")
}

test_wildcards_are_denied if {
	denied("accessrequest", {"rules": [{"verbs": ["get"], "resources": ["*"]}]})
	not denied("accessrequest", {"rules": [{"verbs": ["get"], "resources": ["pods"]}]})
}

test_cluster_admin_is_denied if {
	denied("accessrequest", {"roleRef": {"name": "cluster-admin"}})
	not denied("accessrequest", {"roleRef": {"name": "view"}})
	not denied("deployable", {"roleRef": {"name": "cluster-admin"}})
}
