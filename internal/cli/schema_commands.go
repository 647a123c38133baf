package cli

type schemaCommands struct {
	Rerender rerenderCmd `cmd:"" group:"Operating" help:"Render stored versions again from their raw state."`
}
