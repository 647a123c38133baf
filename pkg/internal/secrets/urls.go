package secrets

import (
	"bytes"
	"strings"
)

// hookURLs are the parts of URLs after which the path is all that a caller needs.
const hookURLs = `
	hooks.slack.com/ hooks.slack-gov.com/ discord.com/api/webhooks/ discordapp.com/api/webhooks/
	webhook.office.com/webhook outlook.office.com/webhook/ outlook.office365.com/webhook/ /open-apis/bot/v2/hook/
	webexapis.com/v1/webhooks/incoming/ hooks.zapier.com/hooks/ maker.ifttt.com/trigger/
	pagerduty.com/integration/ pagerduty.com/x-ere/ victorops.com/integrations/ sumologic.com/receiver/ hc-ping.com/
	api.netlify.com/build_hooks/ api.vercel.com/v1/integrations/deploy/`

func urlMarkers() []marker {
	all := []marker{
		{text: "/hooks/", rule: SecretURL, match: selfHostedHook},
		{text: "@tcp(", rule: URLPassword, match: mysqlPassword, spreads: true},
		{text: "oracle:thin:", rule: URLPassword, match: oraclePassword, spreads: true},
	}
	for text := range strings.FieldsSeq(hookURLs) {
		all = append(all, marker{text: text, rule: SecretURL, match: hookPath})
	}
	return all
}

func hookPath(text []byte, _, end int) []byte {
	path := before(after(text, end), " \t\r\n\"'\\")
	last := path[bytes.LastIndexByte(bytes.TrimRight(path, "/"), '/')+1:]
	if len(path) < 2*minLength || bytes.IndexAny(last, "$<{") == 0 {
		return nil
	}
	return path
}

// selfHostedHook matches the hooks of Mattermost and Rocket.Chat, which can be on any host.
func selfHostedHook(text []byte, start, end int) []byte {
	id := alnumSet.leading(text[end:])
	if len(id) != 26 && len(id) != 24 || !digitSet.anyIn(id) {
		return nil
	}
	if host := dottedSet.trailing(text[:start]); !bytes.HasSuffix(text[:start-len(host)], []byte("://")) {
		return nil
	}
	return id
}

// mysqlPassword matches user:password@tcp(host).
func mysqlPassword(text []byte, start, _ int) []byte {
	login := text[max(0, start-maxName):start]
	login = login[bytes.LastIndexAny(login, " \t\r\n\"'")+1:]
	if _, afterScheme, isURL := bytes.Cut(login, []byte("://")); isURL {
		login = afterScheme
	}
	_, password, _ := bytes.Cut(login, []byte(":"))
	return unlessPlaceholder(password)
}

// oraclePassword matches jdbc:oracle:thin:user/password@host.
func oraclePassword(text []byte, _, end int) []byte {
	login, _, hasHost := bytes.Cut(before(after(text, end), " \t\r\n"), []byte("@"))
	if !hasHost {
		return nil
	}
	_, password, _ := bytes.Cut(login, []byte("/"))
	return unlessPlaceholder(password)
}

// urlToken returns the token in a text that has "https://token@" around a position.
func urlToken(text []byte, at int) []byte {
	const minSize = 20
	if !hasPrefix(text[at:], "://") || !bytes.HasSuffix(text[:at], []byte("https")) && !bytes.HasSuffix(text[:at], []byte("http")) {
		return nil
	}
	rest := text[at+len("://"):]
	user := dashedSet.leading(rest)
	rest = rest[len(user):]
	if len(user) < minSize || !hasPrefix(rest, "@") && !hasPrefix(rest, ":@") || !unlikeWords(user) {
		return nil
	}
	return user
}

// parameterSecret reads the keys that name a secret only in a query string or a connection string.
// The assignment's equals sign is at text[at].
func parameterSecret(text []byte, at int, a assignment) (Rule, []byte) {
	const minCode = 16
	start := at - len(a.key)
	inQuery := start == 0 || start > 0 && strings.IndexByte("?&;", text[start-1]) >= 0
	value := func() []byte { return unlessPlaceholder(before(a.value(), `\<`)) }
	switch {
	case isOneOf(a.key, "AccountKey", "SharedAccessKey", "SharedAccessSignature", "SharedSecretValue", "InstrumentationKey", "AppKey", "ApplicationKey"):
		return ConnectionKey, value()
	case !inQuery:
	case isOneOf(a.key, "sig", "Signature", "X-Amz-Signature", "X-Goog-Signature", "X-Oss-Signature", "oauth_signature", "temp_url_sig", "hmac"):
		return SecretURL, value()
	case start > 0 && isOneOf(a.key, "code", "key", "auth", "subscription-key"):
		// These also name files and countries.
		if v := value(); len(v) >= minCode && !bytes.Contains(v, []byte(".")) && (unlikeWords(v) || hexSet.allOf(bytes.ReplaceAll(v, []byte("-"), nil))) {
			return SecretURL, v
		}
	}
	return None, nil
}
