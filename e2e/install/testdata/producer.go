// Command producer stands for a user's program: it renders a state, and sends it as an event.
package main

import (
	"bytes"
	"context"
	"log"
	"net/http"
	"os"

	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	state, schemas := must(os.ReadFile(os.Args[1])), must(jsonstate.ParseSchemas(must(os.ReadFile(os.Args[2]))))
	must(jsonstate.Render(context.Background(), os.Stdout, state, schemas, jsonstate.Options{MinFidelity: jsonstate.Exact}))

	event := events.Persist{Workspace: must(events.ParseWorkspace("acme/prod")), State: state}
	req := must(http.NewRequest(http.MethodPost, os.Getenv("STATEMILL_SERVER")+"/v1/events", bytes.NewReader(must(event.Encode()))))
	req.Header.Set("Authorization", "Bearer "+os.Getenv("STATEMILL_TOKEN"))
	if resp := must(http.DefaultClient.Do(req)); resp.StatusCode != http.StatusOK {
		log.Fatal(resp.Status)
	}
}
