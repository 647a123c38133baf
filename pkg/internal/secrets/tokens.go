package secrets

import (
	"bytes"
	"slices"
	"strings"
)

// minToken is the length of the shortest token or key ID in the tables.
const minToken = 16

// tokenForm is a kind of token that starts with a fixed text.
type tokenForm struct {
	// prefixes is separated by spaces.
	prefixes string
	// The rest of the token has at least minSize bytes of body and, if maxSize is set, at most that many.
	body             *charset
	minSize, maxSize int
}

// tokenForms asks for less than an issuer's format where the prefix is distinctive, since formats grow
// and change. Where a prefix could start a resource's name, it asks for a long body without punctuation.
var tokenForms = []tokenForm{
	// Source hosts and CI
	{"ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", dashedSet, 20, 0},
	{"glpat- gldt- glrt- glptt- glcbt- glft- glimt- glagent- gloas- glsoat- glffct- glwt- GR1348941", dottedSet, 16, 0},
	{"ATATT3 ATCTT3 ATBB BBDC-", base64Set, 28, 0},         // Atlassian and Bitbucket
	{"CCIPAT_ CCIPRJ_ bkua_ bkct_ sgp_", dashedSet, 20, 0}, // CircleCI, Buildkite and Sourcegraph
	{"sqp_ squ_ sqa_", alnumSet, 32, 0},                    // SonarQube
	{"API-", base32Set, 26, 36},                            // Octopus Deploy

	// Package registries
	{"npm_ rubygems_ CLOJARS_", alnumSet, 30, 0},
	{"pypi-Ag dckr_pat_ dckr_oat_", dashedSet, 20, 0},
	{"AKCp cmVmdGtu", alnumSet, 50, 0}, // Artifactory
	{"oy2", alnumSet, 43, 43},          // NuGet

	// Clouds and hosts
	{"AIza", dashedSet, 30, 40},                                // Google
	{"ya29. GOCSPX- 1//0", dottedSet, 24, 0},                   // Google's OAuth
	{"ABSK bedrock-api-key-", base64Set, 40, 0},                // Amazon Bedrock
	{"dop_v1_ doo_v1_ dor_v1_ sbp_ nfp_", alnumSet, 30, 0},     // DigitalOcean, Supabase and Netlify
	{"HRKU- fo1_ sb_secret_ AVNS_ tskey-", dashedSet, 16, 0},   // Heroku, Fly.io, Supabase, Aiven and Tailscale
	{"fm1a_ fm1r_ fm2_", base64Set, 40, 0},                     // Fly.io
	{"v1.0-", dashedSet, 160, 0},                               // Cloudflare's origin CA
	{"sha256~", dashedSet, 40, 0},                              // OpenShift
	{"dapi", hexSet, 32, 32},                                   // Databricks
	{"pscale_tkn_ pscale_pw_ pscale_oauth_", bearerSet, 20, 0}, // PlanetScale
	{"AQVN", dashedSet, 35, 38},                                // Yandex Cloud

	// Secret stores and infrastructure tools
	{"hvs. hvb. hvr.", dashedSet, 20, 0},                                 // Vault
	{"dp.pt. dp.st. dp.ct. dp.sa. dp.scim. dp.audit.", dottedSet, 30, 0}, // Doppler
	{"ops_eyJ AGE-SECRET-KEY-", dashedSet, 30, 0},                        // 1Password and age
	{"pul- ico- pnu_ pnb_", alnumSet, 32, 0},                             // Pulumi, Infracost and Prefect
	{"tk-us-", dashedSet, 48, 0},                                         // Scalingo
	{"K10", hexSet, 64, 64},                                              // k3s

	// Monitoring
	{"glsa_ glc_ eyJrIjoi", base64Set, 30, 0},             // Grafana
	{"sntrys_ sntryu_", base64Set, 30, 0},                 // Sentry
	{"NRAK- NRII- NRIQ- NRAA- NRJS-", dashedSet, 19, 0},   // New Relic
	{"dt0c01. dt0s01. dt0s02. dt0s16.", dottedSet, 40, 0}, // Dynatrace

	// Chat, mail and work
	{"xoxb- xoxp- xoxa- xoxr- xoxs- xoxo- xoxc- xoxd- xoxe- xapp-", dashedSet, 16, 0}, // Slack
	{"SG.", dottedSet, 60, 70},                                                            // SendGrid
	{"key-", hexSet, 32, 32},                                                              // Mailgun
	{"xkeysib- xsmtpsib- PMAK-", dashedSet, 40, 0},                                        // Brevo and Postman
	{"lin_api_ lin_oauth_ ntn_ rdme_", alnumSet, 30, 0},                                   // Linear, Notion and ReadMe
	{"figd_ tfp_ fio-u- p8e-", bearerSet, 30, 0},                                          // Figma, Typeform, Frame.io and Adobe
	{"EAAA EAAB EAAC EAAD EAAE EAAF EAAG EAAH EAAI EAAJ EAAK EAAL EAAM", alnumSet, 90, 0}, // Meta

	// Payments and shops
	{"sk_live_ sk_test_ sk_prod_ rk_live_ rk_test_ rk_prod_", alnumSet, 10, 0}, // Stripe
	{"whsec_", base64Set, 24, 0},
	{"shpat_ shpca_ shppa_ shpss_ shippo_live_ shippo_test_", alnumSet, 30, 0}, // Shopify and Shippo
	{"sq0atp- sq0csp- duffel_live_ duffel_test_ FLWSECK", dashedSet, 12, 0},    // Square, Duffel and Flutterwave
	{"EAAA", dashedSet, 56, 60},                   // Square
	{"EZAK EZTK", alnumSet, 50, 0},                // EasyPost
	{"access_token$production$", alnumSet, 16, 0}, // Braintree

	// Model services
	{"sk-proj- sk-svcacct- sk-admin- sk-ant- sk-or-v1-", dashedSet, 30, 0}, // OpenAI, Anthropic and OpenRouter
	{"sk- hf_ api_org_ gsk_ r8_ pplx- xai-", alnumSet, 32, 0},              // Also Hugging Face, Groq, Replicate, Perplexity and xAI
}

// keyIDForms are the public halves of keys. Scanners report them, but they are also the IDs of objects.
var keyIDForms = []tokenForm{
	{"AKIA ASIA ABIA ACCA", base32Set, 16, 16}, // AWS
	{"LTAI", alnumSet, 12, 22},                 // Alibaba Cloud
	{"SK0 SK1 SK2 SK3 SK4 SK5 SK6 SK7 SK8 SK9 SKa SKb SKc SKd SKe SKf SKA SKB SKC SKD SKE SKF", hexSet, 31, 31}, // Twilio
}

// tokenShape is a kind of token with a fixed text in its middle.
type tokenShape struct {
	middles     string
	head        *charset
	minHeadSize int
	// tail is what follows the middle. Its prefixes are not used.
	tail tokenForm
}

var tokenShapes = []tokenShape{
	{".atlasv1.", alnumSet, 10, tokenForm{body: base64Set, minSize: 30}},       // HCP Terraform
	{"T3BlbkFJ", dashedSet, 16, tokenForm{body: dashedSet, minSize: 16}},       // OpenAI
	{"JQQJ99", alnumSet, 30, tokenForm{body: alnumSet, minSize: 16}},           // Azure's keys
	{"7Q~ 8Q~", dottedSet, 3, tokenForm{body: dottedSet, minSize: 30}},         // Microsoft Entra
	{":AA", digitSet, 6, tokenForm{body: dashedSet, minSize: 32, maxSize: 34}}, // Telegram
	{"-us", hexSet, 32, tokenForm{body: digitSet, minSize: 1, maxSize: 2}},     // Mailchimp
	{"NRAL", alnumSet, 36, tokenForm{body: alnumSet}},                          // New Relic's licence keys
}

func tokenMarkers() []marker {
	all := []marker{{text: ".eyJ", rule: Token, match: signedJWT}, {text: "eyJhbGciOi", rule: Token, match: encryptedJWT}}
	add := func(texts string, rule Rule, match func([]byte, int, int) []byte) {
		for text := range strings.FieldsSeq(texts) {
			all = append(all, marker{text: text, rule: rule, match: match})
		}
	}
	for _, form := range tokenForms {
		add(form.prefixes, Token, form.match)
	}
	for _, form := range keyIDForms {
		add(form.prefixes, KeyID, form.match)
	}
	for _, shape := range tokenShapes {
		add(shape.middles, Token, shape.match)
	}
	return all
}

// bodyAt returns the body that starts a text, and whether its size fits.
func (f tokenForm) bodyAt(text []byte) ([]byte, bool) {
	body := f.body.leading(text)
	if f.maxSize == 0 {
		return body, len(body) >= f.minSize
	}
	// A short prefix turns up by chance in base64, where more of the same follows.
	goesOn := len(body) < len(text) && (alnumSet[text[len(body)]] || text[len(body)] == '+')
	return body, len(body) >= f.minSize && len(body) <= f.maxSize && !goesOn
}

func (f tokenForm) match(text []byte, start, end int) []byte {
	if !startsWord(text, start) {
		return nil
	}
	body, fits := f.bodyAt(text[end:])
	if !fits || !alnumSet.allOf(body) && !unlikeWords(body) && len(digitSet.leading(body)) < minLength {
		return nil
	}
	return text[start : end+len(body)]
}

func (s tokenShape) match(text []byte, start, end int) []byte {
	tail, fits := s.tail.bodyAt(text[end:])
	if !fits {
		return nil
	}
	head := s.head.trailing(text[:start])
	if len(head) < s.minHeadSize {
		return nil
	}
	return text[start-len(head) : end+len(tail)]
}

// signedJWT matches two JSON objects in base64, at the dot between them.
func signedJWT(text []byte, start, _ int) []byte {
	header := dashedSet.trailing(text[:start])
	if len(header) < maxRead && !bytes.Contains(header, []byte("ey")) {
		return nil
	}
	return text[start : start+1+len(dashedSet.leading(text[start+1:]))]
}

// encryptedJWT matches a header that names an algorithm, whatever follows its dot.
func encryptedJWT(text []byte, start, _ int) []byte {
	header := dashedSet.leading(text[start:])
	if !hasPrefix(text[start+len(header):], ".") {
		return nil
	}
	return header
}

// AddOwnID records the ID of an object of the state. The ID of a key that is in it stays visible in all of the state.
func (c *Collector) AddOwnID(id []byte) {
	findMarked(id, func(rule Rule, keyID []byte) bool {
		if rule == KeyID {
			c.mutex.Lock()
			defer c.mutex.Unlock()
			c.ownKeyIDs = append(c.ownKeyIDs, string(keyID))
		}
		return true
	})
}

// isOwnKeyID asks only the first set, so that what a state shows does not depend on another version's objects.
func (s *Searcher) isOwnKeyID(keyID []byte) bool {
	if len(s.Known) == 0 || s.Known[0] == nil {
		return false
	}
	_, own := slices.BinarySearch(s.Known[0].ownKeyIDs, string(keyID))
	return own
}
