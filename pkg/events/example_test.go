package events_test

import (
	"fmt"
	"log"

	"github.com/statemill/statemill/pkg/events"
)

func ExamplePersist() {
	event := events.Persist{
		Workspace: events.Workspace{Org: "acme", Name: "prod"},
		Providers: map[string]string{"hashicorp/aws": "6.46.0"},
		State:     []byte(`{"version":4,"serial":1,"lineage":"2f1c"}`),
	}
	// Publish the message with JetStream on the subject, or POST it to /v1/events.
	message, err := event.Encode()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n%s\n", event.Subject(), message)
	// Output:
	// statemill.persist.acme.prod
	// {"format":1,"workspace":"acme/prod","providers":{"hashicorp/aws":"6.46.0"}}
	// {"version":4,"serial":1,"lineage":"2f1c"}
}
