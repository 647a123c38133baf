package jsonstate

import (
	"github.com/statemill/statemill/pkg/internal/secrets"
	"github.com/statemill/statemill/pkg/internal/value"
)

var (
	platformLocation = value.Location{Names: []string{"organization", "workspaces.name", "workspaces.prefix", "workspaces.project"}, URLs: []string{"hostname"}}
	azureLocation    = value.Location{Names: []string{"storage_account_name", "container_name", "key"}, URLs: []string{"endpoint"}}
	bucketLocation   = value.Location{Names: []string{"bucket", "prefix", "key"}, URLs: []string{"endpoint"}}
)

// locations has the settings that say where each backend keeps a state. docs/reference/redaction.md repeats them.
var locations = map[string]value.Location{
	"s3":         {Names: []string{"bucket", "key", "workspace_key_prefix"}, URLs: []string{"endpoint", "endpoints.s3"}},
	"gcs":        {Names: []string{"bucket", "prefix", "path"}, URLs: []string{"storage_custom_endpoint"}},
	"azurerm":    azureLocation,
	"azure":      azureLocation,
	"remote":     platformLocation,
	"cloud":      platformLocation,
	"atlas":      {Names: []string{"name"}, URLs: []string{"address"}},
	"http":       {URLs: []string{"address"}},
	"consul":     {Names: []string{"path"}, URLs: []string{"address"}},
	"local":      {Names: []string{"path", "workspace_dir"}},
	"oss":        bucketLocation,
	"cos":        bucketLocation,
	"oci":        {Names: []string{"namespace", "bucket", "key", "workspace_key_prefix"}},
	"pg":         {Names: []string{"schema_name"}},
	"kubernetes": {Names: []string{"namespace", "secret_suffix"}},
}

// markRemoteState marks all of a terraform_remote_state but where the state is, since Terraform drops its marks.
func (d *document) markRemoteState() {
	d.tree.MarkAttribute("defaults", secrets.RemoteState)
	d.tree.MarkAttribute("outputs", secrets.RemoteState)
	// A setting such as secret_key is hidden as a secret, and not just as unknown.
	d.tree.MarkNamed("", nil)
	d.tree.MarkAllBut("config", locations[d.tree.Unmarked("backend")], new(secrets.Searcher))
}
