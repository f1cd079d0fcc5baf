package tenon.region_pinning_test

import data.tenon.schedule

in_region(name) := {"metadata": {"labels": {"example.com/region": name}}}

anywhere := {"metadata": {}}

denials(namespace, request, cluster) := messages if {
	messages := schedule.deny with input as {"plugin": "scheduler", "namespace": namespace, "parent": request, "candidate": cluster}
}

test_same_region if count(denials(in_region("eu"), anywhere, in_region("eu"))) == 0

test_other_region if {
	denials(anywhere, in_region("eu"), in_region("us")) == {"the request is pinned to region eu, and the Cluster is in us"}
}

test_cluster_without_a_region if count(denials(in_region("eu"), anywhere, anywhere)) == 1

test_the_namespace_wins if count(denials(in_region("eu"), in_region("us"), in_region("us"))) == 1

test_unpinned if count(denials(anywhere, anywhere, in_region("us"))) == 0
