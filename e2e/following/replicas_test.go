//go:build e2e

package following_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
)

func TestOneReplicaFollowsAndAnotherTakesOver(t *testing.T) {
	t.Parallel()
	const key, workspace = "app/terraform.tfstate", "acme/app"
	b := newBucket(t)
	var serial uint64
	write := func() (versionID string) {
		serial++
		return b.put(key, ledgertest.State("lineage", serial, fmt.Sprint("value ", serial)))
	}
	opts := b.stackOptions()
	opts.Split = true
	s := stack.Run(t, opts)
	s.Platform.CreateWorkspace(workspace)
	write()
	b.awaitPublished(s, key, workspace)

	// The AWS SDK adds this name to its User-Agent, which lets the proxy tell the replicas apart.
	s.Env = append(s.Env, "AWS_SDK_UA_APP_ID=second-replica")
	fromSecond := func(r request) bool { return strings.Contains(r.userAgent, "second-replica") }
	first, second := s.Ingest, s.Start("ingest")
	s.Ingest = second
	write()
	b.awaitPublished(s, key, workspace)
	// These polls outlast the lease, so the first replica has had to renew it.
	b.proxy.awaitPolls(20)
	if n := b.proxy.count(fromSecond); n > 0 {
		t.Fatalf("the second replica sent the bucket %d requests while the first was following it", n)
	}

	// The first replica is killed while it downloads the second of three versions.
	b.proxy.whileHeld(func() {
		write()
		b.proxy.stall(write())
		write()
	})
	b.proxy.awaitStall()
	first.Kill()
	b.proxy.stall("")
	write()
	b.awaitPublished(s, key, workspace)
	b.proxy.awaitPolls(2)

	if b.proxy.count(fromSecond) == 0 {
		t.Error("the proxy saw no request from the second replica")
	}
	if published := b.expectEachVersionOnce(s, key, workspace); uint64(len(published)) != serial {
		t.Errorf("the platform has %d versions, want %d", len(published), serial)
	}
	b.proxy.expectOnlyReads()
}
