package cli

type schemasCmd struct{}
