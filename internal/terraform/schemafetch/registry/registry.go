package registry

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"runtime"
	"slices"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"
)

// registries is the Source that asks the host in each provider's address.
type registries struct {
	client   *client
	services map[svchost.Hostname]*url.URL
}

// discover returns the URL beneath which a host describes a provider.
func (r *registries) discover(ctx context.Context, provider tfaddr.Provider) (*url.URL, error) {
	host := provider.Hostname
	if r.services[host] == nil {
		services, base, err := getJSON[map[string]json.RawMessage](ctx, r.client, &url.URL{Scheme: "https", Host: host.String(), Path: "/.well-known/terraform.json"})
		if err != nil && !errors.Is(err, errNotFound) {
			return nil, err
		}
		var link string
		if json.Unmarshal(services["providers.v1"], &link) != nil {
			return nil, fmt.Errorf("%w: %s is not a provider registry; try a mirror", ErrNotPublished, host.ForDisplay())
		}
		if r.services[host], err = resolve(base, link); err != nil {
			return nil, err
		}
	}
	return r.services[host].JoinPath(provider.Namespace, provider.Type), nil
}

func originOf(provider tfaddr.Provider) string { return "registry " + provider.Hostname.ForDisplay() }

type platform struct{ OS, Arch string }

func (r *registries) Versions(ctx context.Context, provider tfaddr.Provider) ([]string, error) {
	service, err := r.discover(ctx, provider)
	if err != nil {
		return nil, err
	}
	list, _, err := getJSON[struct {
		Versions []struct {
			Version   string
			Protocols []string
			Platforms []platform
		}
	}](ctx, r.client, service.JoinPath("versions"))
	var versions []string
	for _, v := range list.Versions {
		// A registry need not list protocols or platforms.
		supported := len(v.Protocols) == 0 || slices.ContainsFunc(v.Protocols, func(protocol string) bool {
			major, _, _ := strings.Cut(protocol, ".")
			return major == "5" || major == "6"
		})
		if supported && (len(v.Platforms) == 0 || slices.Contains(v.Platforms, platform{runtime.GOOS, runtime.GOARCH})) {
			versions = append(versions, v.Version)
		}
	}
	return versions, notPublished(err, originOf(provider))
}

func (r *registries) Qualify(ctx context.Context, guess tfaddr.Provider) (tfaddr.Provider, error) {
	legacy := guess
	legacy.Namespace = tfaddr.LegacyProviderNamespace
	service, err := r.discover(ctx, legacy)
	if err != nil {
		return guess, err
	}
	answer, _, err := getJSON[struct {
		ID      string
		MovedTo string `json:"moved_to"`
	}](ctx, r.client, service.JoinPath("versions"))
	if err != nil {
		return guess, notPublished(err, originOf(guess))
	}
	// A schema is matched to an old state by name, so a provider that was renamed would be of no use.
	found, err := tfaddr.ParseProviderSource(cmp.Or(answer.MovedTo, answer.ID))
	if err != nil || !found.HasKnownNamespace() || found.Type != guess.Type {
		return guess, notPublished(errNotFound, originOf(guess))
	}
	guess.Namespace = found.Namespace
	return guess, nil
}

// download is a registry's description of a package.
type download struct {
	Filename     string `json:"filename"`
	URL          string `json:"download_url"`
	SHA256       string `json:"shasum"`
	SumsURL      string `json:"shasums_url"`
	SignatureURL string `json:"shasums_signature_url"`
	SigningKeys  struct {
		Keys []struct {
			Armor string `json:"ascii_armor"`
		} `json:"gpg_public_keys"`
	} `json:"signing_keys"`
}

// openTofuRegistry serves many providers with no key, or with an expired signature. OpenTofu accepts both there.
const openTofuRegistry svchost.Hostname = "registry.opentofu.org"

// Locate returns a package only if its checksum is signed by a key that the registry names, unless
// OpenTofu's registry names none.
func (r *registries) Locate(ctx context.Context, provider tfaddr.Provider, version string) (Package, error) {
	service, err := r.discover(ctx, provider)
	if err != nil {
		return Package{}, err
	}
	origin := originOf(provider)
	d, base, err := getJSON[download](ctx, r.client, service.JoinPath(version, "download", runtime.GOOS, runtime.GOARCH))
	if err != nil {
		return Package{}, notPublished(err, origin)
	}
	unsigned, lenient := len(d.SigningKeys.Keys) == 0, provider.Hostname == openTofuRegistry
	if unsigned && !lenient {
		return Package{}, fmt.Errorf("%s has no signature for the package; if you trust it, install it and run `statemill schemas add DIR`", origin)
	}
	var signed [2][]byte
	links := []string{d.SumsURL, d.SignatureURL}
	if unsigned {
		links = links[:1]
	}
	for i, link := range links {
		u, err := resolve(base, link)
		if err == nil {
			signed[i], _, err = r.client.get(ctx, u, anonymous)
		}
		if err != nil {
			return Package{}, fmt.Errorf("downloading the checksums and their signature: %w", err)
		}
	}
	if !unsigned {
		err = d.verifySignature(signed[0], signed[1], lenient)
	}
	if err := cmp.Or(err, d.verifyChecksum(signed[0])); err != nil {
		return Package{}, fmt.Errorf("the package on %s cannot be trusted: %w", origin, err)
	}
	u, err := resolve(base, d.URL)
	return Package{Origin: origin, Unsigned: unsigned, Hashes: []string{"zh:" + strings.ToLower(d.SHA256)}, client: r.client, url: u}, err
}

func (d download) verifySignature(sums, signature []byte, mayHaveExpired bool) error {
	var keys openpgp.EntityList
	for _, key := range d.SigningKeys.Keys {
		// An unreadable key is skipped, because another may have made the signature.
		read, _ := openpgp.ReadArmoredKeyRing(strings.NewReader(key.Armor))
		keys = append(keys, read...)
	}
	// An expired key is accepted, because old states need old releases. The library reports expiry only for a valid signature.
	_, err := openpgp.CheckDetachedSignature(keys, bytes.NewReader(sums), bytes.NewReader(signature), nil)
	if err != nil && !errors.Is(err, pgperrors.ErrKeyExpired) && (!mayHaveExpired || !errors.Is(err, pgperrors.ErrSignatureExpired)) {
		return fmt.Errorf("the signature of its checksums is not valid under the registry's keys: %w", err)
	}
	return nil
}

func (d download) verifyChecksum(sums []byte) error {
	for line := range strings.Lines(string(sums)) {
		if fields := strings.Fields(line); len(fields) == 2 && strings.EqualFold(fields[0], d.SHA256) && strings.TrimPrefix(fields[1], "*") == d.Filename {
			return nil
		}
	}
	return errors.New("its checksum is not among the published ones")
}
