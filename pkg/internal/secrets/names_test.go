package secrets

import (
	"strings"
	"testing"
)

func TestWhatANameHides(t *testing.T) {
	t.Parallel()
	const generated, uuid = "q7Zk2LmX9vB4nR8tW1cY", "1234abcd-12ab-34cd-56ef-1234567890ab"
	for _, c := range []struct {
		names, value   string
		hides, spreads bool
	}{
		{"DB_PASSWORD_PROD dbPasswordOld DB_PASS_STAGING_2 SECRET_KEY_BASE PRIVATE_KEY_B64 API_KEYS DB_PW AUTH_SALT VPN_PSK", "lower-case-words", true, true},
		{"APP_KEY ENCRYPTION_KEY JWT_SIGNING_KEY RAILS_MASTER_KEY masterkey HMACKey service_key PROJECT_SIGNING_KEY", "Made-up-value", true, true},
		{"TOKEN_GITHUB PASSWORD_FOR_REPLICA API_KEY_STRIPE SIGNING_KEY_EU client_secret_google", generated, true, true},
		{"TOKEN_GITHUB authSecret SIGNING_KEY", "db-login", true, false},
		{"STRIPE_KEY MAILGUN_KEY_PROD ROUTING_KEY primary_key", generated, true, false},
		{"AWS_ACCESS_KEY", "AKIA" + strings.Repeat("A", 16), true, false},
		{"ENCRYPTION_KEY API_TOKEN", uuid, true, true},
		{"ROUTING_KEY primary_key", "orders.created.v2", false, false},
		{"TOKEN_LEEWAY MAX_TOKENS PASSWORD_HISTORY", "4096", false, false},
		{"token_service", "sg-0123abcd", false, false},
		{"token_service", "https://auth.example.com/v1", false, false},
		{"ENCRYPTION_KEY", "alias/app", false, false},
		{"ENCRYPTION_KEY", "projects/p/locations/l/keyRings/r/cryptoKeys/k", false, false},
		{"ENCRYPTION_KEY", "https://shop.vault.azure.net/keys/disk/0123", false, false},
		{"DEPLOY_KEY", "ssh-ed25519 AAAA", false, false},
		{"key monkey partition_key kms_key KMS_MASTER_KEY public_key PUBLIC_SIGNING_KEY S3_KEY key_name AWS_ACCESS_KEY_ID", generated, false, false},
		{"SECRET_NAME DB_PASSWORD_SECRET_ARN SecretARN SecretIDs token_validity password_policy PASSWORD_FILE_PROD secretKeyRef", generated, false, false},
		{"bypass pass_through salt_master tokenizer secretary existingSecret imagePullSecret", generated, false, false},
	} {
		for name := range strings.FieldsSeq(c.names) {
			kind := Classify(name)
			hides := kind.Hides([]byte(c.value))
			if spreads := hides && kind.Spreads([]byte(c.value)); hides != c.hides || spreads != c.spreads {
				t.Errorf("%s=%s: hidden is %t, and looked for elsewhere is %t", name, c.value, hides, spreads)
			}
		}
	}
}

func TestEveryListedWordCounts(t *testing.T) {
	t.Parallel()
	for suffix, list := range map[string][]string{"": secretEndings, "_2": secretWords, "_key": secretKeyKinds} {
		for _, word := range list {
			if name := "my_" + word + suffix; Classify(name) < NameOfSecretOrItsName {
				t.Errorf("%s is not a secret's name", name)
			}
		}
	}
	if long := strings.Repeat("aB", maxName) + "_password"; Classify(long) != NameOfSecret {
		t.Error("a long name is not a secret's name")
	}
}

func TestReadingANameAllocatesNothing(t *testing.T) {
	names := [][]byte{[]byte("Environment"), []byte("partition_key"), []byte("DB_PASSWORD_PROD")}
	if count := testing.AllocsPerRun(100, func() {
		for _, name := range names {
			Classify(name)
		}
	}); count > 0 {
		t.Errorf("got %v allocations", count)
	}
}
