package jsonstate

import (
	"slices"
	"strings"

	"github.com/statemill/statemill/pkg/internal/address"
	"github.com/statemill/statemill/pkg/internal/secrets"
	"github.com/statemill/statemill/pkg/internal/statefile"
)

// collectIdentifiers records what the decoded instance is known by, so that a mark on a copy does not hide it everywhere.
func (j *job) collectIdentifiers(i *statefile.Instance, found *secrets.Collector) {
	// A pet is made to be a name.
	if !strings.HasPrefix(i.Type, "random_") || i.Type == "random_pet" {
		found.Identify(j.identifiers(i)...)
		return
	}
	for _, attribute := range []string{"id", "result", "hex", "dec", "b64", "b64_std", "b64_url"} {
		found.Generated(j.tree.Strings(attribute)...)
	}
}

// madeUpPrefixes start the types whose ID stands for no object, and is made up or computed. It can serve as a secret.
var madeUpPrefixes = []string{"random_", "null_", "time_", "tls_", "local_", "shell_", "htpasswd_", "bcrypt_"}

// credentialWords end the types whose ID may be the credential itself.
var credentialWords = []string{"key", "apikey", "token", "password", "secret", "credential", "credentials", "webhook", "lease", "session", "login"}

// identifiers returns the decoded instance's ID and ARN, and the name that they end in. It leaves out any that may be a secret.
func (j *job) identifiers(i *statefile.Instance) []string {
	if j.results[i.Number].provider.address == address.Builtin ||
		slices.ContainsFunc(madeUpPrefixes, func(prefix string) bool { return strings.HasPrefix(i.Type, prefix) }) {
		return nil
	}
	id, arn := j.tree.Unmarked("id"), j.tree.Unmarked("arn")
	all := make([]string, 0, 3)
	if arn != "" {
		all = append(all, arn)
	}
	if id != "" && id != arn && (secrets.IsPath(id) || arn != "" && strings.HasSuffix(arn, id) || j.hasPublicID(i, id)) {
		all = append(all, id)
	}
	for _, attribute := range []string{"name", "identifier"} {
		name := j.tree.Unmarked(attribute)
		if name != "" && name != id && (strings.HasSuffix(arn, name) || secrets.IsPath(id) && strings.HasSuffix(id, name)) {
			all = append(all, name)
		}
	}
	return all
}

// hasPublicID judges an ID whose form says nothing. That of a data source may be anything that it read. That of
// a credential is public only if the secret is in another attribute.
func (j *job) hasPublicID(i *statefile.Instance, id string) bool {
	lastWord := i.Type[strings.LastIndexByte(i.Type, '_')+1:]
	isCredential := slices.Contains(credentialWords, lastWord) || strings.HasSuffix(i.Type, "_secret_id")
	return !i.Data && (!isCredential || i.Type == "aws_iam_access_key" || j.tree.HasSecretBesides(id))
}
