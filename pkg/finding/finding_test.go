package finding_test

import (
	"fmt"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

func ExampleFrom() {
	err := fmt.Errorf("planning: %w", finding.Error("pool-overlap", "two pools have CPU 3", "Give it to one."))
	fmt.Println(err)
	fmt.Println(finding.From(err, "other", "").Code)
	// Output:
	// planning: two pools have CPU 3. Give it to one.
	// pool-overlap
}
