package wiring

import (
	"slices"

	"github.com/alecthomas/kong"

	"github.com/statemill/statemill/internal/store/streams"
)

// topics are the groups of the servers' flags, with those that most people need first.
var topics = []string{"Following a bucket", "Schemas", "HTTP", "Signing in", "Storage", "The index", "Logs and traces", "The platform", "Publishing", "Workers", "NATS"}

// Options returns what a parser of the servers' settings needs.
func Options(listen, logFormat string) []kong.Option {
	return []kong.Option{kong.Vars{"listen": listen, "log_format": logFormat, "nats_version": streams.MinServerVersion}, kong.PostBuild(sortByTopic)}
}

// sortByTopic orders the help, which would otherwise follow the structs. A topic has flags of several stages.
func sortByTopic(parser *kong.Kong) error {
	position := func(f *kong.Flag) int {
		return slices.IndexFunc(topics, func(topic string) bool { return f.Group != nil && f.Group.Title == topic })
	}
	for _, node := range append(parser.Model.Leaves(false), parser.Model.Node) {
		slices.SortStableFunc(node.Flags, func(a, b *kong.Flag) int { return position(a) - position(b) })
	}
	return nil
}
