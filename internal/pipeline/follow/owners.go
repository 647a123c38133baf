package follow

import (
	"fmt"
	"slices"
	"sync"

	"github.com/statemill/statemill/internal/pipeline/source"
	"github.com/statemill/statemill/pkg/events"
)

// owner is the key that a workspace follows.
type owner struct{ bucket, key string }

// owners keeps the built-in rule from giving two keys one workspace, in one bucket or in several.
type owners struct {
	mu          sync.Mutex
	byWorkspace map[events.Workspace]owner
}

func (o *owners) release(ws events.Workspace, from owner) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.byWorkspace[ws] == from {
		delete(o.byWorkspace, ws)
	}
}

// claim gives new keys their workspaces, or fails them. A key that is being followed keeps its own.
func (o *owners) claim(bucketName string, naming source.Naming, arrivals, all []*source.Item, listed map[events.Workspace]bool) {
	if len(arrivals) == 0 {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	rivals := map[events.Workspace][]string{}
	for _, it := range all {
		switch {
		case it.NamedByRule:
		case o.byWorkspace[it.Workspace] == owner{bucketName, it.Object.Key}:
			rivals[it.Workspace] = slices.Insert(rivals[it.Workspace], 0, it.Path)
		default:
			rivals[it.Workspace] = append(rivals[it.Workspace], it.Path)
		}
	}
	taken := func(ws events.Workspace) bool { return listed[ws] || o.byWorkspace[ws] != owner{} }
	for _, it := range arrivals {
		switch other, owned := o.byWorkspace[it.Workspace]; {
		case it.NamedByRule:
		case len(rivals[it.Workspace]) > 1:
			it.Finish(naming.Collision(it.Workspace, rivals[it.Workspace], taken))
		case owned && other.bucket != bucketName:
			it.Finish(fmt.Errorf("%s already follows %q in %s. Leave out --watch-org, so that each bucket is an organisation, or follow one folder that holds both",
				it.Workspace, other.key, other.bucket))
		default:
			o.byWorkspace[it.Workspace] = owner{bucketName, it.Object.Key}
		}
	}
}
