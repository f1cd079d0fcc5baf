# A provider's workspace is deleted only once its Provider, in kcp, has the
# annotation example.com/deletion-approved-by.
package tenon.cleanup

workspace_deletion_is_approved(provider) if provider.metadata.annotations["example.com/deletion-approved-by"] != ""

workspace_approval_remedy(provider) := sprintf(
	"deleting the workspace of Provider %s needs an approval: annotate the Provider with example.com/deletion-approved-by=NAME",
	[provider.metadata.name],
)

hold contains workspace_approval_remedy(input.parent) if {
	input.plugin == "provider"
	input.object.kind == "Workspace"
	not workspace_deletion_is_approved(input.parent)
}

# With cleanupOnDelete, a ManagedProvider deletes its Provider last. Holding
# that too stops the teardown before its first step.
hold contains workspace_approval_remedy(input.object) if {
	input.plugin == "managedprovider"
	input.object.kind == "Provider"
	not workspace_deletion_is_approved(input.object)
}
