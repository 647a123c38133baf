package cli

type schemaCommands struct{}
