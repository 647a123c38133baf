// Package command turns a struct of flags into a program, with the conventions that all of
// statemill's programs share: STATEMILL_* variables, signals and exit codes.
package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/statemill/statemill/internal/helpers/printable"
)

// Console is a program's standard streams. Results go to Out, and all else to Err.
type Console struct {
	In       io.Reader
	Out, Err io.Writer
}

// Notef tells the user something that is not the result.
func (c *Console) Notef(format string, args ...any) {
	lines := strings.Split(fmt.Sprintf(format, args...), "\n")
	for i, line := range lines {
		lines[i] = printable.Escape(line)
	}
	fmt.Fprintln(c.Err, "statemill:", strings.Join(lines, "\n"))
}

// NoteSuccess is Notef if err is nil. It returns err.
func (c *Console) NoteSuccess(err error, format string, args ...any) error {
	if err == nil {
		c.Notef(format, args...)
	}
	return err
}

// ExitCode is an error that sets the exit code and prints nothing.
type ExitCode int

func (e ExitCode) Error() string { return fmt.Sprintf("exit code %d", int(e)) }

type usageError struct{ error }

// Usagef reports wrong usage that the flags' own types cannot catch.
func Usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// Program is a command line, and what it runs.
type Program struct {
	Name, Description string
	// Grammar is a struct of flags. A command's Run method may ask for a context.Context and a *Console.
	Grammar any
	Options []kong.Option
}

// Parser returns the program's parser, with further options.
func (p Program) Parser(options ...kong.Option) *kong.Kong {
	return kong.Must(p.Grammar, slices.Concat([]kong.Option{
		kong.Name(p.Name),
		kong.Description(p.Description),
		kong.DefaultEnvars("STATEMILL"),
		kong.Resolvers(kong.ResolverFunc(secretFiles)),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
	}, p.Options, options)...)
}

// Main parses the process's arguments, runs the chosen command and returns the exit code.
func (p Program) Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.

	console := &Console{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}
	call, err := p.Parser(kong.BindTo(ctx, (*context.Context)(nil)), kong.Bind(console)).Parse(os.Args[1:])
	if err != nil {
		err = usageError{err}
	} else {
		err = call.Run()
	}
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[ExitCode](err); ok {
		return int(code)
	}
	console.Notef("%v", err)
	if errors.As(err, new(usageError)) {
		fmt.Fprintf(console.Err, "Run %s --help for usage.\n", p.Name)
		return 2
	}
	return 1
}
