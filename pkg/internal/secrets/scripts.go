package secrets

import "bytes"

// scriptMarkers find the secrets that a script gives to a program other than after a flag.
var scriptMarkers = []marker{
	{"chpasswd", Argument, chpasswdInput, true},
	{"passwd --stdin", Argument, pipedSecret, true},
	{"--password-stdin", Argument, pipedSecret, true},
	{"--with-token", Argument, pipedSecret, true},
	{"ConvertTo-SecureString ", Argument, quotedSecret, true},
	{"IDENTIFIED BY ", Argument, quotedSecret, true},
	{"identified by ", Argument, quotedSecret, true},
	{" PASSWORD ", Argument, sqlPassword, true},
	{"with password ", Argument, sqlPassword, true},
	{"aws_secret_access_key ", Argument, settingValue, true},
	{"requirepass ", Argument, settingValue, true},
	{"masterauth ", Argument, settingValue, true},
}

// echoed returns what echo or printf pipes to the command at a position. For printf, that is its last argument.
func echoed(text []byte, at int) []byte {
	line := text[max(0, at-maxRead):at]
	pipe := bytes.LastIndexByte(line, '|')
	if pipe < 0 || bytes.ContainsAny(bytes.TrimLeft(line[pipe+1:], " \\\r\n"), ";\n") {
		return nil
	}
	line = bytes.TrimRight(line[:pipe], " \t\\\r\n")
	line = line[bytes.LastIndexByte(line, '\n')+1:]
	start := max(bytes.LastIndex(line, []byte("echo ")), bytes.LastIndex(line, []byte("printf ")))
	if start < 0 {
		return nil
	}
	_, line, _ = bytes.Cut(line[start:], []byte(" "))
	if hasPrefix(line, "-") || bytes.Contains(before(line, " "), []byte("%s")) {
		line = line[len(before(line, " ")):]
	}
	return bytes.TrimLeft(line, " ")
}

func pipedSecret(text []byte, start, _ int) []byte {
	return unlessPlaceholder(shellWord(echoed(text, start)))
}

// chpasswdInput matches user:password in a pipe, a here-document, or the list that cloud-init takes.
func chpasswdInput(text []byte, start, end int) []byte {
	lines := echoed(text, start)
	isPiped := lines != nil
	if !isPiped {
		rest := after(text, end)
		first, following, _ := bytes.Cut(rest, []byte("\n"))
		_, hereString, isHereString := bytes.Cut(first, []byte("<<<"))
		_, list, isList := bytes.Cut(following, []byte("list:"))
		switch {
		case isHereString:
			lines = hereString
		case bytes.Contains(first, []byte("<<")), bytes.Contains(text[max(0, start-len("<<'HEREDOC' | sudo /usr/sbin/")):start], []byte("<<")):
			lines = following
		case isList && hasPrefix(first, ":"):
			lines = bytes.TrimLeft(list, "|- \r\n")
		}
	}
	// The first line that gives no user's password ends the input.
	for line := range bytes.Lines(lines) {
		line = bytes.TrimSpace(line)
		_, password, hasUser := bytes.Cut(line, []byte(":"))
		if !hasUser && !isPiped || hasPrefix(password, " ") {
			break
		}
		if !hasUser {
			password = line[bytes.LastIndexByte(line, ' ')+1:] // printf '%s:%s' user password
		}
		password = unlessPlaceholder(before(bytes.TrimLeft(password, `"'`), `"'\`))
		if password != nil && string(password) != "RANDOM" {
			return password
		}
	}
	return nil
}

func quotedSecret(text []byte, _, end int) []byte {
	rest := after(text, end)
	for hasPrefix(rest, "-") {
		_, rest, _ = bytes.Cut(rest, []byte(" "))
	}
	if !hasPrefix(rest, `"`) && !hasPrefix(rest, "'") {
		return nil
	}
	return unlessPlaceholder(shellWord(rest))
}

func sqlPassword(text []byte, start, end int) []byte {
	if !hasPrefix(text[end:], "'") {
		return nil
	}
	return quotedSecret(text, start, end)
}

// settingValue matches a setting whose value follows a space, as in redis.conf and `aws configure set`.
func settingValue(text []byte, start, end int) []byte {
	line := bytes.TrimRight(text[max(0, start-maxName):start], " \t")
	if len(line) > 0 && !bytes.HasSuffix(line, []byte(" set")) && bytes.IndexByte([]byte("\n\"'"), line[len(line)-1]) < 0 {
		return nil
	}
	value := shellWord(after(text, end))
	if hasPrefix(value, "=") {
		return nil
	}
	return unlessPlaceholder(value)
}
