package tenon.chart_registries_test

import data.tenon.apply

denied(kind, spec) if count(apply.deny) > 0 with input as {"plugin": "managedprovider", "object": {"kind": kind, "spec": spec}}

test_allowed if {
	not denied("OCIRepository", {"url": "oci://ghcr.io/my-org/charts/operator"})
	not denied("HelmRepository", {"url": "https://charts.example.com"})
	not denied("Repository", {"repositorySpec": {"baseUrl": "ghcr.io", "subPath": "my-org"}})
	not denied("HelmRelease", {})
}

test_other_registries if {
	denied("OCIRepository", {"url": "oci://docker.io/my-org/operator"})
	denied("Repository", {"repositorySpec": {"baseUrl": "ghcr.io"}})
}

test_lookalikes if {
	denied("OCIRepository", {"url": "oci://ghcr.io/my-org-evil/operator"})
	denied("OCIRepository", {"url": "oci://ghcr.io/my-org/../evil/operator"})
	denied("HelmRepository", {"url": "https://charts.example.com.evil.example"})
}
