// Command policy receives statemill's webhooks, and checks each new version against a policy: every
// resource that can have tags must have an owner. docs/events.md has the commands that run it.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

type event struct {
	Type string
	Data struct {
		Workspace, Link string
		Version         struct{ ID, Fidelity string }
	}
}

// module is the part of JSON state that the policy reads.
type module struct {
	Resources []struct {
		Address, Mode string
		Values        map[string]any
	}
	Children []module `json:"child_modules"`
}

func (m module) unowned() (addresses []string) {
	for _, r := range m.Resources {
		value, taggable := r.Values["tags"]
		if tags, _ := value.(map[string]any); taggable && r.Mode == "managed" && tags["owner"] == nil {
			addresses = append(addresses, r.Address)
		}
	}
	for _, child := range m.Children {
		addresses = append(addresses, child.unowned()...)
	}
	return addresses
}

func check(ctx context.Context, e event) error {
	url := fmt.Sprintf("%s/v1/workspaces/%s/versions/%s/json?redact=true", os.Getenv("STATEMILL_SERVER"), e.Data.Workspace, e.Data.Version.ID)
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+os.Getenv("STATEMILL_TOKEN"))
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("statemill answered %s", resp.Status)
	}
	var state struct {
		Values struct {
			Root module `json:"root_module"`
		}
	}
	if err := json.NewDecoder(resp.Body).Decode(&state); err != nil {
		return err
	}
	unowned := state.Values.Root.unowned()
	log.Printf("%s (%s): %d with no owner tag %q %s", e.Data.Workspace, e.Data.Version.Fidelity, len(unowned), unowned, e.Data.Link)
	return nil
}

func main() {
	verifier, err := standardwebhooks.NewWebhook(os.Getenv("WEBHOOK_SECRET"))
	if err != nil || os.Getenv("WEBHOOK_SECRET") == "" {
		log.Fatal("set WEBHOOK_SECRET to what `statemill webhooks create` printed")
	}
	receive := func(w http.ResponseWriter, r *http.Request) {
		var e event
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<20))
		if err != nil || verifier.Verify(body, r.Header) != nil || json.Unmarshal(body, &e) != nil {
			http.Error(w, "this is not a signed event", http.StatusUnauthorized)
			return
		}
		if e.Type != "version.rendered" {
			return
		}
		// Such a version has not passed: its values are hidden, or it has no JSON state. Another event follows if it improves.
		if fidelity := e.Data.Version.Fidelity; fidelity == "" || fidelity == "partial" {
			log.Printf("%s (%s): cannot be checked %s", e.Data.Workspace, cmp.Or(fidelity, "no JSON state"), e.Data.Link)
			return
		}
		// Checking a version twice does no harm, so the event's ID is not kept.
		if err := check(r.Context(), e); err != nil {
			log.Print(err)
			http.Error(w, "try again", http.StatusServiceUnavailable)
		}
	}
	listener, err := net.Listen("tcp", cmp.Or(os.Getenv("LISTEN"), "127.0.0.1:8490"))
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("listening on %s", listener.Addr())
	log.Fatal((&http.Server{Handler: http.HandlerFunc(receive), ReadTimeout: time.Minute}).Serve(listener))
}
