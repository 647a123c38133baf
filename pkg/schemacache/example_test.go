package schemacache_test

import (
	"context"
	"fmt"
	"io"
	"log"

	"github.com/statemill/statemill/pkg/schemacache"
)

func Example() {
	ctx := context.Background()
	cache := schemacache.New(newStore(), schemacache.Options{}) // Any Store: a folder, a bucket or, as here, a map.

	// Each is the output of `terraform providers schema -json`, cut short.
	for version, attributes := range map[string]string{
		"1.0.0": `{"name": {"type": "string"}}`,
		"2.0.0": `{"name": {"type": "string"}, "role": {"type": "string"}}`,
	} {
		dump := `{"provider_schemas": {"registry.terraform.io/acme/db": {"resource_schemas": {"db_user": {"block": {"attributes": ` + attributes + `}}}}}}`
		if _, err := cache.Import(ctx, []byte(dump), schemacache.ImportOptions{Pins: schemacache.Pins{"acme/db": version}}); err != nil {
			log.Fatal(err)
		}
	}

	state := []byte(`{"version": 4, "resources": [{"mode": "managed", "type": "db_user", "name": "app",
		"provider": "provider[\"registry.terraform.io/acme/db\"]", "instances": [{"attributes": {"name": "app"}}]}]}`)
	report, err := cache.Render(ctx, io.Discard, state, schemacache.RenderOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Fidelity, report.Providers[0].Schemas[0].Version)
	// Output: inferred 1.0.0
}

func ExampleParseLockFile() {
	lock, err := schemacache.ParseLockFile([]byte(`provider "registry.terraform.io/hashicorp/aws" { version = "6.46.0" }`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(lock.Pins)
	// Output: map[registry.terraform.io/hashicorp/aws:6.46.0]
}
