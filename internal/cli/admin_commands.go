package cli

type adminCommands struct{}
