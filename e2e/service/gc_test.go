package service_test

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
)

// Package quickstart raises the first heap goal to 64 MB, and restores the setting after the first
// collection. The metric shows the change before that collection, and the runtime's trace after it.
func TestOnlyShortCommandsPutOffTheFirstGarbageCollection(t *testing.T) {
	t.Parallel()
	env := []string{"GODEBUG=gctrace=1"}
	single, split := stack.Run(t, stack.Options{Env: env}), stack.Run(t, stack.Options{Env: env, Split: true, Indexed: true})
	firstGoal := regexp.MustCompile(`(?s)gc 1 @.*?(\d+) MB goal`)

	if got := single.Try("version"); got.Code != 0 || strings.Contains(got.Err, "gc 1 @") {
		t.Errorf("a short command collected garbage: %+v", got)
	}
	for name, process := range map[string]*stack.Process{"serve": single.Ingest, "ingest": split.Ingest, "render": split.Render, "publish": split.Publish, "index": split.Index} {
		split.Ingest = process // Send uses this process's address.
		if !strings.Contains(split.Send("", "GET /metrics", "").Body, "\ngo_gc_gogc_percent 100\n") {
			t.Errorf("%s does not run with the default GOGC", name)
		}
		if match := firstGoal.FindStringSubmatch(process.Log()); match != nil {
			if megabytes, _ := strconv.Atoi(match[1]); megabytes >= 32 {
				t.Errorf("%s put off its first collection until the heap had %d MB", name, megabytes)
			}
		}
	}
}
