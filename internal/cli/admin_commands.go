package cli

type adminCommands struct {
	Tokens tokensCmd `cmd:"" group:"Operating" help:"Make, list and revoke tokens."`
}
