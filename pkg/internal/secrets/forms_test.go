package secrets

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// madeUp is joined to prefixes at run time, so that this file holds nothing that looks like a token.
func madeUp(size int) string { return strings.Repeat("Fake0Value1", size)[:size] }

const secretManifest = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: s\nstringData:\n  dsn: x\n"

func TestForms(t *testing.T) {
	t.Parallel()
	jwt := strings.TrimRight(b64(`{"typ":"JWT"}`), "=") + "." + strings.TrimRight(b64(`{"sub":"a"}`), "=") + "." + madeUp(20)
	const reference = "kind: Gateway\nspec:\n  certificateRefs:\n  - kind: Secret\n    name: tls\n"
	for want, texts := range map[Rule][]string{
		Token: {
			"ghp_" + madeUp(36), "clone with glpat-" + madeUp(20) + ".", `["x\nxoxb-123456789012-` + madeUp(24) + `"]`, b64("use sk_live_" + madeUp(24)),
			"q=a%20npm_" + madeUp(36), madeUp(14) + ".atlasv1." + madeUp(67), "/bot123456789:AA" + madeUp(33) + "/send", jwt, "id " + jwt,
			strings.TrimRight(b64(`{"alg":"dir"}`), "=") + ".." + madeUp(16),
		},
		KeyID: {"AKIA" + strings.ToUpper(madeUp(16))},
		SecretURL: {
			"https://hooks.slack.com/services/T0/B0/" + madeUp(24), "https://a.webhook.office.com/webhookb2/" + madeUp(30), "https://chat.test/hooks/" + madeUp(26),
			"https://s.test/c?sv=2022-11-02&sig=FAKE%3D", "?sv=1&amp;sig=FAKE", "sig=FAKE&sv=1", `{"u":"https://b.test/k?a=1\u0026X-Amz-Signature=0a1b"}`,
			"https://f.test/api/run?code=" + madeUp(40), "https://" + madeUp(32) + "@errors.test/1",
		},
		URLPassword: {"app:FAKE@tcp(db:3306)/x", "jdbc:oracle:thin:app/FAKE@db:1521/x"},
		Authorization: {
			"curl -H 'Authorization: Bearer made-up' x", `{"Authorization":"Token made-up"}`, `{"authorization": ["made-up-1"]}`, "Authorization=Splunk made-up",
			`[{"name":"Authorization","value":"made-up-1"}]`, "- name: Proxy-Authorization\n  value: Custom FAKE0value\n", `proxy_set_header Authorization "Bearer FAKE";`,
			`[{"value":"made-up-1","name":"Authorization"}]`, "- value: made-up-1\n  name: Authorization\n",
			`curl -H "Authorization:made-up-1"`, "Bearer " + madeUp(12), "Basic " + b64("app:pw"), `{"auths":{"r":{"auth":"` + b64("app:pw") + `"}}}`,
		},
		ConnectionKey: {"AccountName=s;AccountKey=FAKE==;EndpointSuffix=x", "SharedAccessKeyName=send;SharedAccessKey=FAKE="},
		Argument: {
			"./config.sh --url x --token FAKE\n", `start --cluster-password "two words"`, "run --api-key \\\n  FAKE", "redis-server --requirepass=FAKE",
			`{"commandToExecute": "install.ps1 -ClientId a -ClientSecret FAKE"}`, `["redis-server","--requirepass","FAKE"]`, "[\n  \"--token\",\n  \"FAKE\"\n]",
			"args: [--token, FAKE]", "args:\n  - --db-password\n  - FAKE\n", "args:\n- \"--token\"\n- 'FAKE'\n", strconv.Quote(`["--token", "FAKE"]`),
			"mysql -u root -pFAKE db", "docker login -u a -p FAKE", `["redis-cli","-a","FAKE"]`, "curl -u app:FAKE x", "kubectl create secret generic s --from-literal=dsn=FAKE",
			`echo "ops:FAKE" | chpasswd`, "echo ops:FAKE | sudo /usr/sbin/chpasswd", "printf '%s:%s' ops FAKE|chpasswd", "chpasswd <<< 'ops:FAKE'", "chpasswd <<EOF\nops:FAKE\nEOF",
			"chpasswd <<EOF\na:$A\nops:FAKE\nEOF", "cat <<EOF | chpasswd\nops:FAKE\nEOF", "chpasswd:\n  list: |\n    ops:FAKE\n", "echo FAKE | passwd --stdin ops", "echo -n 'FAKE' | docker login --password-stdin r",
			`ConvertTo-SecureString -String "FAKE" -AsPlainText`, "CREATE USER a IDENTIFIED BY 'FAKE';", "ALTER ROLE a WITH PASSWORD 'FAKE'", "port 1\nrequirepass FAKE\n",
		},
		KubernetesSecret: {
			secretManifest, reference + "---\n" + secretManifest, b64(secretManifest), strconv.Quote(secretManifest), "cat <<EOF | kubectl apply -f -\n" + secretManifest + "EOF\n",
			`{"data":{"a":"eA=="},"kind":"Secret"}`, `{"kind":"List","items":[{"kind":"Secret","data":{"a":"eA=="}}]}`, `{"kind":"SecretList","items":[{"data":{"a":"eA=="}}]}`,
			"\"data\":\n  \"a\": \"eA==\"\n\"kind\": \"Secret\"\n", "files:\n- content: |\n    kind: Secret\n    data:\n      a: eA==\n", "kind: Secret\nname: {{ .Name }\ndata:\n  a: eA==\n",
		},
		None: {
			"sk-production-assets-eu-west-1-0123456789", "task-" + madeUp(40), "glpat-rotation-function-prod", "pk_live_" + madeUp(24), "ASIA-PACIFIC", "AIDA" + strings.ToUpper(madeUp(17)),
			"https://hooks.slack.com/services/${SLACK_PATH_OF_HOOK}", "https://b.test/?key=env/prod/terraform.tfstate&code=GB", "https://api.github.com/repos/a/b/hooks/123456789",
			"abfss://acontainerwithalongname1@account.dfs.test", "AccountName=s;AccountKey=${KEY}", "SharedAccessKeyName=send",
			`{"authorization":"COGNITO_USER_POOLS"}`, `{"Authorization":"method.request.header.Authorization"}`, `-H "Authorization: Bearer $TOKEN"`, "Authorization: Bearer {{ .token }}",
			"/providers/Microsoft.Authorization/roleAssignments/0a1b", "arn:aws:x:eu-west-1:1:authorization:0123456789", "Checks the Authorization token of a call", "Bearer authentication", "Basic settings",
			`["Authorization","Content-Type"]`, `[{"name":"Host","value":"example-1"},{"name":"Authorization"}]`, `{"Action":"ecr:GetAuthorizationToken"}`,
			"run --token $TOKEN", `run --token "$(cat /run/t)"`, "run --password --verbose", "psql --no-password db", "run --token-file /run/t", "run --password\nls", "run --token | tee",
			"mkdir -p x; ssh -p 22 h", "mysql -p db", "docker run --name mongo -p 27017:27017", "docker login r\nmkdir -p x", "curl -u app x", `["run --password","other"]`,
			`echo "ops:$PASSWORD" | chpasswd`, "chpasswd:\n  expire: false\n", "aws ecr get-login-password | docker login --password-stdin r",
			reference, reference + "---\nkind: ConfigMap\ndata:\n  a: b\n", "kind: ExternalSecret\nspec:\n  data: []\n", "kind: SecretStore\ndata:\n  a: b\n", "kind: Secret\ndata: {}\n",
		},
	} {
		for _, text := range texts {
			if got := new(Searcher).Check([]byte(text)); got != want {
				t.Errorf("%s: got %q, want %q", text, got, want)
			}
		}
	}
}

func TestWhatAFormMakesASecretOfTheState(t *testing.T) {
	t.Parallel()
	for text, want := range map[string][]string{
		"run --token FAKE-value-1 --token production":                         {"FAKE-value-1"},
		`echo "ops:FAKE-value-1" | chpasswd`:                                  {"FAKE-value-1"},
		"Authorization: Bearer FAKE-value-1":                                  {"FAKE-value-1"},
		"AccountName=production1;AccountKey=FAKE-value-1;":                    {"FAKE-value-1"},
		"kind: Secret\ndata:\n  a: " + b64("FAKE-value-1"):                    {"FAKE-value-1"},
		"kind: Secret\nstringData:\n  a: eu-west-2\n  b: i-0123456789abcdef0": nil,
		"AKIA" + strings.ToUpper(madeUp(16)):                                  nil,
	} {
		var c Collector
		new(Searcher).Recognize([]byte(text), &c)
		if got := slices.Sorted(maps.Keys(c.doubts)); !slices.Equal(got, want) {
			t.Errorf("%s: got %q", text, got)
		}
	}
}

// The text is pieces of forms, so that each is often cut short or inside another.
func TestFormsAreReadFromAnyText(t *testing.T) {
	t.Parallel()
	pieces := strings.Split(`--token|-p|mysql|curl|-u|echo |printf |%s|<<|<<<|list:|- |kind|Secret|data|sig|value|://|https| |,|:|=|"|'|\|[|]|{|/|-|@|?|$|FAKE`, "|")
	pieces = append(pieces, "\n", "|")
	var starts []string
	for _, group := range markers {
		for _, m := range group {
			starts = append(starts, m.text)
		}
	}
	slices.Sort(starts)
	piece := rapid.OneOf(rapid.SampledFrom(pieces), rapid.SampledFrom(pieces), rapid.SampledFrom(starts))
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(piece, 0, 40).Draw(t, "pieces"), "")
		for end := range len(text) {
			new(Searcher).Recognize([]byte(text[:end]), new(Collector))
			new(Command).Next([]byte(text[end:]))
		}
		if text += " ghp_" + madeUp(36); new(Searcher).Check([]byte(text)) == None {
			t.Fatalf("the token in %q is shown", text)
		}
	})
}
