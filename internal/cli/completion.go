package cli

import (
	"fmt"
	"os"

	"github.com/alecthomas/kong"
	"github.com/willabides/kongplete"

	"github.com/statemill/statemill/internal/helpers/command"
)

type completionCmd struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"The shell: ${enum}."`
}

func (*completionCmd) Help() string {
	return example(`eval "$(statemill completion bash)"`, "statemill completion fish | source")
}

// Each script has the shell run statemill with the line so far in COMP_LINE.
func (c *completionCmd) Run(console *command.Console) error {
	script := "complete -o default -C statemill statemill"
	switch c.Shell {
	case "zsh":
		script = "autoload -U +X bashcompinit && bashcompinit\n" + script
	case "fish":
		script = "complete -c statemill -a '(COMP_LINE=(commandline -cp) statemill)'"
	}
	_, err := fmt.Fprintln(console.Out, script)
	return err
}

// answerShell prints the completions and exits, if a shell is asking for them.
func answerShell(parser *kong.Kong) error {
	if completing() {
		kongplete.Complete(parser)
	}
	return nil
}

func completing() bool { return os.Getenv("COMP_LINE") != "" }
