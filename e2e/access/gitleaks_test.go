//go:build e2e

package access_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/e2e/tftest"
)

// tokenKinds has a pattern for each of gitleaks' rules that is tried. {a36} stands for 36 random
// characters of alphabet a, so that no file holds anything that looks like a token. A kind with no
// prefix or shape of its own has the variable that usually holds it.
var tokenKinds = map[string]string{
	"1password-service-account-token":       "ops_eyJ{a260}",
	"age-secret-key":                        "AGE-SECRET-KEY-1{b58}",
	"alibaba-access-key-id":                 "LTAI{a20}",
	"anthropic-admin-api-key":               "sk-ant-admin01-{w93}AA",
	"anthropic-api-key":                     "sk-ant-api03-{w93}AA",
	"artifactory-api-key":                   "AKCp{a69}",
	"artifactory-reference-token":           "cmVmdGtu{a56}",
	"atlassian-api-token":                   "ATATT3{w186}",
	"aws-access-token":                      "AKIA{U16}",
	"aws-amazon-bedrock-api-key-long-lived": "ABSK{a128}",
	"azure-ad-client-secret":                "{a3}8Q~{a34}",
	"cloudflare-api-key":                    "CLOUDFLARE_API_TOKEN={a40}",
	"cloudflare-origin-ca-key":              "v1.0-{x24}-{x146}",
	"curl-auth-header":                      `curl -H "Authorization: Bearer {a32}" localhost`,
	"curl-auth-user":                        "curl -u app:{a20} localhost",
	"databricks-api-token":                  "dapi{x32}",
	"datadog-access-token":                  "DATADOG_API_KEY={x40}",
	"digitalocean-access-token":             "doo_v1_{x64}",
	"digitalocean-pat":                      "dop_v1_{x64}",
	"discord-api-token":                     "DISCORD_TOKEN={x64}",
	"doppler-api-token":                     "dp.pt.{a43}",
	"dynatrace-api-token":                   "dt0c01.{U24}.{U64}",
	"facebook-page-access-token":            "EAAC{a120}",
	"flyio-access-token":                    "fo1_{w43}",
	"gcp-api-key":                           "AIza{w34}x",
	"github-app-token":                      "ghs_{a36}",
	"github-fine-grained-pat":               "github_pat_{a22}_{a59}",
	"github-oauth":                          "gho_{a36}",
	"github-pat":                            "ghp_{a36}",
	"github-refresh-token":                  "ghr_{a36}",
	"gitlab-deploy-token":                   "gldt-{w20}",
	"gitlab-pat":                            "glpat-{w20}",
	"gitlab-ptt":                            "glptt-{x40}",
	"gitlab-rrt":                            "GR1348941{w20}",
	"gitlab-runner-authentication-token":    "glrt-{w20}",
	"grafana-api-key":                       "eyJrIjoi{a80}",
	"grafana-cloud-api-token":               "glc_{a60}",
	"grafana-service-account-token":         "glsa_{a32}_{x8}",
	"hashicorp-tf-api-token":                "{a14}.atlasv1.{a67}",
	"heroku-api-key-v2":                     "HRKU-AA{w58}",
	"huggingface-access-token":              "hf_{l34}",
	"jwt":                                   base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"HS256","typ":"JWT"}`)) + ".eyJ{w60}.{w43}",
	"linear-api-key":                        "lin_api_{a40}",
	"mailchimp-api-key":                     "mailchimp: {x32}-us14",
	"mailgun-private-api-token":             "mailgun: key-{x32}",
	"microsoft-teams-webhook":               "https://acme.webhook.office.com/webhookb2/{g1}@{g1}/IncomingWebhook/{x32}/{g1}",
	"new-relic-user-api-key":                "newrelic: NRAK-{U27}",
	"notion-api-token":                      "ntn_{d11}{a35}",
	"npm-access-token":                      "npm_{a36}",
	"okta-access-token":                     "OKTA_API_TOKEN=00{a40}",
	"openai-api-key":                        "sk-proj-{w74}T3BlbkFJ{w74}",
	"openshift-user-token":                  "sha256~{w43}",
	"perplexity-api-key":                    "pplx-{a48}",
	"planetscale-password":                  "pscale_pw_{a43}",
	"postman-api-token":                     "PMAK-{x24}-{x34}",
	"private-key":                           "-----BEGIN {k1} KEY-----\n{a64}\n{a64}\n-----END {k1} KEY-----",
	"pulumi-api-token":                      "pul-{x40}",
	"pypi-upload-token":                     "pypi-AgEIcHlwaS5vcmc{w80}",
	"rubygems-api-token":                    "rubygems_{x48}",
	"sendgrid-api-token":                    "SG.{w22}.{w43}",
	"sendinblue-api-token":                  "xkeysib-{x64}-{a16}",
	"sentry-user-token":                     "sntryu_{x64}",
	"shopify-access-token":                  "shpat_{x32}",
	"shopify-shared-secret":                 "shpss_{x32}",
	"slack-app-token":                       "xapp-1-{U11}-{d13}-{x64}",
	"slack-bot-token":                       "xoxb-{d12}-{d13}-{a24}",
	"slack-user-token":                      "xoxp-{d12}-{d12}-{d13}-{x32}",
	"slack-webhook-url":                     "https://hooks.slack.com/services/T{U10}/B{U10}/{a24}",
	"snyk-api-token":                        "SNYK_TOKEN={g1}",
	"sonar-api-token":                       "sonar.login=squ_{x40}",
	"square-access-token":                   "sq0atp-{w22}",
	"stripe-access-token":                   "sk_live_{a24}",
	"telegram-bot-api-token":                "telegram: {d10}:AA{a33}",
	"twilio-api-key":                        "SK{x32}",
	"vault-batch-token":                     "hvb.{w150}",
	"vault-service-token":                   "hvs.{w95}",
}

var randomPart = regexp.MustCompile(`\{[a-zA-Z]\d+}`)

func madeUpToken(random *rand.Rand, pattern string) string {
	const digits, lower, upper = "0123456789", "abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	alphabets := map[byte]string{
		'a': digits + lower + upper, 'w': digits + lower + upper + "-_", 'x': digits + "abcdef", 'd': digits,
		'l': lower + upper, 'U': upper + "234567", 'b': "023456789ACDEFGHJKLMNPQRSTUVWXYZ",
	}
	return randomPart.ReplaceAllStringFunc(pattern, func(part string) string {
		switch part[1] {
		case 'g':
			return madeUpToken(random, "{x8}-{x4}-{x4}-{x4}-{x12}")
		case 'k':
			return "PRIVATE"
		}
		size, _ := strconv.Atoi(part[2 : len(part)-1])
		// Shuffling the alphabet keeps a short value above gitleaks' floor on entropy.
		var text []byte
		for alphabet := alphabets[part[1]]; len(text) < size; {
			for _, i := range random.Perm(len(alphabet)) {
				text = append(text, alphabet[i])
			}
		}
		return string(text[:size])
	})
}

// leaks returns how many findings gitleaks has for each rule.
func leaks(t *testing.T, text string) map[string]int {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), tftest.Program(t, "gitleaks"), "stdin", "--exit-code", "0", "--report-format", "json", "--report-path", "-")
	cmd.Dir, cmd.Env, cmd.Stdin = t.TempDir(), tftest.IsolatedEnv(), strings.NewReader(text)
	result := stack.Capture(t, cmd)
	result.Expect(t, 0, "")
	var findings []struct{ RuleID string }
	stack.Must(t, json.Unmarshal([]byte(result.Out), &findings))
	counts := map[string]int{}
	for _, finding := range findings {
		counts[finding.RuleID]++
	}
	return counts
}

func TestGitleaksFindsNothingInRedactedState(t *testing.T) {
	t.Parallel()
	// Each value is different, so that none is hidden only as a copy of another.
	var resources []string
	var plain strings.Builder
	for rule, pattern := range tokenKinds {
		random := rand.New(rand.NewPCG(uint64(len(pattern)), uint64(len(rule))))
		alone, inScript, encoded := madeUpToken(random, pattern), madeUpToken(random, pattern), madeUpToken(random, pattern)
		values := []string{alone, "#!/bin/sh\nregister " + inScript + " \n", base64.StdEncoding.EncodeToString([]byte("register " + encoded + "\n"))}
		input, err := json.Marshal(append(values, "visible"))
		stack.Must(t, err)
		fmt.Fprintln(&plain, alone)
		resources = append(resources, fmt.Sprintf(`{"mode":"managed","type":"terraform_data","name":"r%d","provider":"provider[\"terraform.io/builtin/terraform\"]",`+
			`"instances":[{"attributes":{"input":{"value":%s,"type":["list","string"]}}}]}`, len(resources), input))
	}
	state := `{"version":4,"serial":1,"lineage":"l","resources":[` + strings.Join(resources, ",\n") + `]}`

	// JSON escapes the quotes of a header, which gitleaks then misses, so it gets the values as lines too.
	before := leaks(t, state+"\n"+plain.String())
	for rule := range tokenKinds {
		if before[rule] == 0 {
			t.Errorf("gitleaks finds no %s in the state", rule)
		}
	}

	s := stack.New(t, stack.Options{})
	redacted := s.CLI("show", s.File([]byte(state)), "--redact")
	if after := leaks(t, redacted); len(after) > 0 {
		t.Errorf("gitleaks finds %v in the redacted state", after)
	}
	if got := strings.Count(redacted, `[null,null,null,"visible"]`); got != len(tokenKinds) {
		t.Errorf("%d of %d lists have only their secrets hidden, in %s", got, len(tokenKinds), redacted)
	}
}
