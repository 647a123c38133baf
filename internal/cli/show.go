package cli

type showCmd struct{}
