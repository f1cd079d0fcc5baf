# A tenant neither writes Secrets outside what it owns, nor adopts anything
# there, nor draws on Secrets or tokens from there.
#
# To let one through, add to this package, in any file:
#
#	exempt contains "why" if { ... }    # the object may be written and adopted
#	exempt_source contains source if { some source in input.sources; ... }
package tenon.apply

import data.tenon.lib

default guarded_namespace := ""

guarded_namespace := input.object.metadata.namespace

guarded_object if {
	lib.tenant
	not lib.owns(input.target, guarded_namespace)
	count(exempt) == 0
}

deny contains msg if {
	input.object.kind == "Secret"
	input.object.apiVersion == "v1"
	guarded_object
	msg := sprintf(
		"a tenant may not write Secrets in %s, unless a policy adds to tenon.apply.exempt",
		[lib.place(input.target, guarded_namespace)],
	)
}

deny contains msg if {
	input.adopting == true
	guarded_object
	msg := sprintf(
		"a tenant may not adopt %s %s, which is outside its namespace, unless a policy adds to tenon.apply.exempt",
		[input.object.kind, input.object.metadata.name],
	)
}

deny contains msg if {
	some source in input.sources
	lib.tenant
	not lib.owns(source.target, source.namespace)
	not source in exempt_source
	msg := sprintf(
		"a tenant may not draw on %s %s in %s, unless a policy adds to tenon.apply.exempt_source",
		[source.kind, source.name, lib.place(source.target, source.namespace)],
	)
}

# These declare the sets, which are empty until another file adds to them.
exempt contains "" if false

exempt_source contains source if {
	false
	some source in input.sources
}
