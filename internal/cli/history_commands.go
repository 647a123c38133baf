package cli

type historyCommands struct {
	Diff   diffCmd   `cmd:"" group:"Reading" help:"Show what changed between two state files or versions."`
	Log    logCmd    `cmd:"" group:"Reading" help:"Show the versions in which a resource changed, and how."`
	Find   findCmd   `cmd:"" group:"Reading" help:"Find the workspaces that have an ID, an ARN, a resource type or a provider."`
	Export exportCmd `cmd:"" group:"Reading" help:"Write JSON states to a folder or bucket, or print one resource per line."`
}
