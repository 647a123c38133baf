package secrets

import (
	"bytes"
	"slices"
)

// program has flags that take a secret, but that mean something else to other programs.
type program struct {
	names, flags []string
	// attached is set if the value follows the flag with no space, and the flag alone asks for it.
	attached bool
	// afterLabel, if set, ends a user's name or a key that comes before the secret.
	afterLabel string
}

var programs = []program{
	{names: []string{"mysql", "mysqladmin", "mysqldump", "mariadb"}, flags: []string{"-p"}, attached: true},
	{names: []string{"login", "sshpass", "mongo", "mongosh", "mongodump", "mongorestore", "useradd", "usermod", "cqlsh"}, flags: []string{"-p"}},
	{names: []string{"redis-cli", "valkey-cli"}, flags: []string{"-a"}},
	{names: []string{"sqlcmd", "bcp", "mosquitto_pub", "mosquitto_sub"}, flags: []string{"-P"}}, //nolint:misspell // These are the names of programs.
	{names: []string{"ldapsearch", "ldapadd", "ldapmodify"}, flags: []string{"-w"}},
	{names: []string{"curl"}, flags: []string{"-u", "--user", "--proxy-user"}, afterLabel: ":"},
	{names: []string{"secret"}, flags: []string{"--from-literal"}, afterLabel: "="},
}

var (
	// secretFlags take a secret, though their names do not say so to Classify.
	secretFlags = []string{"requirepass", "masterauth", "storepass", "keypass", "rootpw"}
	// A flag whose first or last word is among these is a switch.
	switchFirstWords = []string{"no", "ask", "skip", "use", "enable", "disable", "generate", "prompt", "show", "require", "allow"}
	switchLastWords  = []string{"stdin", "prompt"}

	argumentSet = newCharset(alnumCharacters + "-_./")
	portsSet    = newCharset(digitCharacters + ":.")
)

// Command reads the arguments of a command in order. The zero value is at its start.
type Command struct {
	program *program
	// pending is set if the next argument is the value of a secret's flag.
	pending secretFlag
}

type secretFlag struct {
	// name is OrdinaryName for any other flag.
	name       Name
	afterLabel string
}

// Next reports whether the next element of a list of arguments holds a secret, and returns what to look for elsewhere, if anything.
func (c *Command) Next(argument []byte) (secret []byte, hides bool) {
	pending := c.pending
	c.pending = secretFlag{}
	if pending.name != OrdinaryName && !hasPrefix(argument, "--") && (len(argument) >= minLength || !hasPrefix(argument, "-")) {
		return pending.secretIn(argument)
	}
	word := argumentSet.leading(argument)
	flag, size := c.read(word)
	switch {
	case flag.name == OrdinaryName:
	case size == len(argument):
		c.pending = flag
	case size < len(word):
		return flag.secretIn(argument[size:])
	case argument[size] == '=':
		return flag.secretIn(argument[size+1:])
	}
	return nil, false
}

// read notes a program's name. For a secret's flag, it returns how much of the word is the flag.
func (c *Command) read(word []byte) (flag secretFlag, size int) {
	if !hasPrefix(word, "-") {
		name := word[bytes.LastIndexByte(word, '/')+1:]
		for i := range programs {
			if slices.Contains(programs[i].names, string(name)) {
				c.program = &programs[i]
			}
		}
		return secretFlag{}, 0
	}
	if name := classifyFlag(bytes.TrimLeft(word, "-")); name != OrdinaryName {
		return secretFlag{name: name}, len(word)
	}
	p := c.program
	switch {
	case p == nil:
	case p.attached:
		// The others are what find does in a folder that has the program's name.
		if size = len(p.flags[0]); len(word) > size && hasPrefix(word, p.flags[0]) && !isOneOf(word, "-print", "-print0", "-perm", "-path", "-prune") {
			return secretFlag{name: NameOfSecret}, size
		}
	case slices.Contains(p.flags, string(word)):
		return secretFlag{name: NameOfSecret, afterLabel: p.afterLabel}, len(word)
	}
	return secretFlag{}, 0
}

func classifyFlag(flag []byte) Name {
	if isOneOf(flag, secretFlags...) {
		return NameOfSecret
	}
	name := Classify(flag)
	if name == OrdinaryName || isOneOf(before(flag, "-_"), switchFirstWords...) || isOneOf(flag[bytes.LastIndexAny(flag, "-_")+1:], switchLastWords...) {
		return OrdinaryName
	}
	return name
}

func (f secretFlag) secretIn(value []byte) (secret []byte, hides bool) {
	if f.afterLabel != "" {
		_, value, _ = bytes.Cut(value, []byte(f.afterLabel))
	}
	// As in "docker run --name mongo -p 27017:27017".
	isPorts := portsSet.allOf(value) && bytes.Contains(value, []byte(":"))
	if isPorts || isParameter(value) || !f.name.Hides(value) {
		return nil, false
	}
	if !f.name.Spreads(value) {
		return nil, true
	}
	return ifSpreads(value), true
}

// hasFlag reports whether some word of a text starts with a dash.
func hasFlag(text []byte) bool {
	for at := 0; ; at++ {
		next := bytes.IndexByte(text[at:], '-')
		if at += next; next < 0 || at == len(text)-1 {
			return false
		}
		if (at == 0 || !argumentSet[text[at-1]]) && (text[at+1] == '-' || isLetter(text[at+1])) {
			return true
		}
	}
}

// findArguments reads the commands in a script, and the lists of arguments in JSON or YAML. It takes
// quotes for spaces except around a value, since a command is often inside another's quotes.
// It returns false once found has.
func findArguments(text []byte, found func(Rule, []byte) bool) bool {
	if !hasFlag(text) {
		return true
	}
	var command Command
	for at := 0; at < len(text); {
		word := argumentSet.leading(text[at:])
		if len(word) == 0 {
			if endsCommand(text, at) {
				command = Command{}
			}
			at++
			continue
		}
		if flag, size := command.read(word); flag.name != OrdinaryName {
			value := shellWord(after(text, at+size))
			if size == len(word) {
				value = flagValue(text[max(0, at-maxName):at], after(text, at+size))
			}
			if secret, hides := flag.secretIn(value); hides && !found(Argument, secret) {
				return false
			}
		}
		at += len(word)
	}
	return true
}

func endsCommand(text []byte, at int) bool {
	if text[at] != '\n' {
		return text[at] == ';' || text[at] == '|' || text[at] == ']' || hasPrefix(text[at:], "&&")
	}
	next := bytes.TrimLeft(text[at+1:], " \t")
	return (at == 0 || text[at-1] != '\\') && !hasPrefix(next, "- ") && !hasPrefix(next, `"`)
}

// flagValue returns the argument after a flag, given the text on each side of the flag.
func flagValue(head, rest []byte) []byte {
	const space = " \t\r\n"
	if hasPrefix(rest, "=") {
		return shellWord(rest[1:])
	}
	if len(head) > 0 && len(rest) > 0 && rest[0] == head[len(head)-1] && (rest[0] == '"' || rest[0] == '\'') {
		head, rest = head[:len(head)-1], rest[1:]
	}
	next := bytes.TrimLeft(rest, " \t")
	for hasPrefix(next, "\\\n") || hasPrefix(next, "\\\r\n") || hasPrefix(next, "`\n") || hasPrefix(next, "`\r\n") {
		next = bytes.TrimLeft(next[1:], space)
	}
	last, nextLine := bytes.TrimRight(head, space), bytes.TrimLeft(next, space)
	var value []byte
	switch {
	case hasPrefix(next, ",") && (bytes.HasSuffix(last, []byte(",")) || bytes.HasSuffix(last, []byte("["))):
		next = bytes.TrimLeft(next[1:], space)
		value = shellWord(next)
		if hasPrefix(next, string(value)) {
			value = before(value, ",]")
		}
	case len(nextLine) < len(next) && hasPrefix(nextLine, "- ") && bytes.HasSuffix(last, []byte("-")):
		value = shellWord(bytes.TrimLeft(nextLine[1:], " "))
	case len(next) < len(rest):
		value = shellWord(next)
	}
	if hasPrefix(value, "--") || hasPrefix(value, "-") && (len(value) < minLength || letterSet.allOf(value[1:])) {
		return nil
	}
	return value
}

// shellWord returns the word that starts a text, without its quotes.
func shellWord(text []byte) []byte {
	if len(text) > 0 && (text[0] == '"' || text[0] == '\'') {
		return assignment{rest: text}.value()
	}
	return before(text, " \t\r\n\"'\\;|&<>")
}
