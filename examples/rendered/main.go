// Command rendered prints a line for each version that statemill renders.
//
//	statemill serve --nats-listen 127.0.0.1:4222 --nats-client-password "$PASSWORD"
//	NATS_URL="nats://client:$PASSWORD@127.0.0.1:4222" go run ./examples/rendered
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/statemill/statemill/pkg/events"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	conn, err := nats.Connect(os.Getenv("NATS_URL"))
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	// A durable consumer goes on from where it stopped.
	consumer, err := js.CreateOrUpdateConsumer(ctx, events.RenderedStream, jetstream.ConsumerConfig{Durable: "example"})
	if err != nil {
		return err
	}
	running, err := consumer.Consume(func(msg jetstream.Msg) {
		if err := handle(msg); err != nil {
			log.Print(err)
		}
	})
	if err != nil {
		return err
	}
	defer running.Stop()
	<-ctx.Done()
	return nil
}

// handle may see a version more than once. The JSON state itself is at
// /v1/workspaces/ORG/NAME/versions/ID/json.
func handle(msg jetstream.Msg) error {
	var event events.Rendered
	if err := json.Unmarshal(msg.Data(), &event); err != nil {
		return err
	}
	fmt.Printf("%s@%s: serial %d, %d resources, %s\n", event.Workspace, event.VersionID, event.Serial, event.Resources, cmp.Or(event.Fidelity, event.Reason))
	return msg.Ack()
}
