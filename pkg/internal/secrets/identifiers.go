package secrets

import (
	"bytes"
	"regexp"
	"strings"
	"sync"
)

// Doubt is the ways in which a marked string may turn out to be no secret. The zero value is none.
type Doubt uint8

// The doubts, which can be combined.
const (
	// MayBePublic is for a string that is no secret if it is passed to Exempt.
	MayBePublic Doubt = 1 << iota
	// MayIdentify is for a string that is no secret if it is passed to Identify, and not to Generated.
	MayIdentify
)

// Identify records an object's ID or ARN. The account, project or region in a path counts too.
func (c *Collector) Identify(ids ...string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.identifiers = append(c.identifiers, ids...)
}

// Generated records random values. One that is marked anywhere is a secret, even if an object is named by it.
func (c *Collector) Generated(values ...string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.generated = append(c.generated, values...)
}

// dropDoubted removes the strings that have turned out to be no secrets.
func (c *Collector) dropDoubted() {
	if len(c.doubts) == 0 {
		return
	}
	for _, text := range c.generated {
		if doubt, known := c.doubts[text]; known {
			c.doubts[text] = doubt &^ MayIdentify
		}
	}
	drop := func(text string, doubt Doubt) {
		if len(text) >= minLength && c.doubts[text]&doubt != 0 {
			delete(c.doubts, text)
		}
	}
	for _, text := range c.public {
		drop(text, MayBePublic)
	}
	for _, id := range c.identifiers {
		drop(id, MayIdentify)
		// A name such as ENCRYPTION_KEY may hold a key or a managed key's ID, and only this shows which.
		if scope, key, found := strings.Cut(id, ":key/"); found && strings.Contains(scope, ":kms:") {
			delete(c.doubts, key)
		}
		eachScope(id, func(scope string) { drop(scope, MayIdentify) })
	}
}

// IsPath reports whether an ID is an ARN, or the path of an object in Azure or Google Cloud. No credential has such a form.
func IsPath[T string | []byte](id T) bool {
	startsWith := func(prefix string) bool { return len(id) > len(prefix) && string(id[:len(prefix)]) == prefix }
	return startsWith("arn:") || startsWith("/subscriptions/") || startsWith("projects/")
}

// eachScope visits the parts of a path that say where its object is.
func eachScope(id string, visit func(string)) {
	if !IsPath(id) {
		return
	}
	if strings.HasPrefix(id, "arn:") {
		const region, account = 3, 4
		position := 0
		for part := range strings.SplitSeq(id, ":") {
			if position == region || position == account {
				visit(part)
			}
			position++
		}
		return
	}
	previous := ""
	for part := range strings.SplitSeq(id, "/") {
		switch previous {
		case "subscriptions", "resourceGroups", "resourcegroups", "projects", "locations", "regions", "zones":
			visit(part)
		}
		previous = part
	}
}

const maxRegion = 32

// regionForm matches the regions and zones of AWS and Google Cloud, and those regions of Azure that name a direction.
var regionForm = sync.OnceValue(func() *regexp.Regexp {
	const direction = `(?:(?:north|south)(?:east|west|central)?|east|west(?:central)?|central)`
	const country = `(?:us|uk|europe|asia|india|australia|austria|belgium|brazil|canada|chile|france|germany|indonesia|israel|italy|` +
		`japan|korea|malaysia|mexico|newzealand|norway|poland|qatar|southafrica|spain|sweden|switzerland|uae)`
	return regexp.MustCompile(`^(?:[a-z]{2}(?:-gov|-iso[a-z]?)?-` + direction + `-\d[a-z]?` +
		`|(?:us|me|europe|asia|africa|australia|northamerica|southamerica)-` + direction + `\d\d?(?:-[a-z])?` +
		`|(?:` + direction + country + `|` + country + direction + `)\d?)$`)
})

// IsRegion reports whether a marked string names a cloud's region or zone.
func IsRegion(text []byte) bool {
	return len(text) >= minLength && len(text) <= maxRegion && 'a' <= text[0] && regionForm().Match(text)
}

// InsistsOnSecret reports whether a name says that its value is a secret even if that is also an object's ID.
// AWS_ACCESS_KEY does not, because it usually holds the key's ID.
func InsistsOnSecret(name, value []byte) bool {
	if !Classify(name).Hides(value) {
		return false
	}
	name = bytes.ToLower(name)
	return !bytes.Contains(name, []byte("access")) || !bytes.HasSuffix(name, []byte("key")) || bytes.Contains(name, []byte("secret"))
}
