# A ManagedProvider gets charts and OCM components only from these places. The
# rule reads the objects being written, so it also covers a chart that an OCM
# component names in another registry.
package tenon.apply

chart_registries := {"ghcr.io/my-org", "charts.example.com"}

chart_url := input.object.spec.url if input.object.kind in {"OCIRepository", "HelmRepository"}

chart_url := concat("/", [repository.baseUrl, object.get(repository, "subPath", "")]) if {
	input.object.kind == "Repository"
	repository := input.object.spec.repositorySpec
}

# Whole path segments must match: ghcr.io/my-org-evil is someone else.
chart_url_is_allowed if {
	location := regex.replace(chart_url, `^(oci|https?)://`, "")
	not regex.match(`\.\.|%`, location)
	some registry in chart_registries
	startswith(concat("", [location, "/"]), concat("", [registry, "/"]))
}

deny contains msg if {
	input.plugin == "managedprovider"
	not chart_url_is_allowed
	msg := sprintf("%s is not in an allowed registry: use %s", [chart_url, concat(" or ", chart_registries)])
}
