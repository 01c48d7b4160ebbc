package responder

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

const (
	// maxRestartsPerHour bounds what a Node can have done to its nova-compute, whatever its agent says.
	maxRestartsPerHour = 12
	// restartsPerHandover are one to shrink, one to grow, and one to go back.
	restartsPerHandover = 3
)

// restartLimit remembers the pods that this process has deleted in the last hour.
type restartLimit struct {
	mu      sync.Mutex
	deleted map[types.UID]deletion
}

type deletion struct {
	node string
	at   time.Time
}

// check fails unless the Node has this many restarts left, beside that of the pod if it has begun.
func (l *restartLimit) check(node string, pod types.UID, needed int, now time.Time) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.deleted, func(_ types.UID, d deletion) bool { return now.Sub(d.at) >= time.Hour })
	used := 0
	for uid, d := range l.deleted {
		if d.node == node && uid != pod {
			used++
		}
	}
	if used+needed > maxRestartsPerHour {
		return fmt.Errorf("the Node has had its nova-compute restarted %d times in the last hour, and the limit is %d; wait, or delete the pod yourself", used, maxRestartsPerHour)
	}
	return nil
}

func (l *restartLimit) note(node string, pod types.UID, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.deleted == nil {
		l.deleted = map[types.UID]deletion{}
	}
	l.deleted[pod] = deletion{node, now}
}
