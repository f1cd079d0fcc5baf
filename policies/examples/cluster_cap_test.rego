package tenon.cluster_cap_test

import data.tenon.schedule

denials(existing, new) := messages if {
	clusters := [{"kind": "Cluster"} | some _ in numbers.range(1, existing)]
	messages := schedule.deny with input as {"plugin": "scheduler", "new": new} with tenon.list as clusters
}

test_below_the_cap if count(denials(9, true)) == 0

test_at_the_cap if denials(10, true) == {"the cap of 10 Clusters is reached"}

test_existing_clusters_stay_usable if count(denials(10, false)) == 0
