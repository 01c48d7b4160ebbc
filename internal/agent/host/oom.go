package host

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// OOMScoreFile returns the name of the file that has the process's oom_score_adj.
func (p Process) OOMScoreFile() string { return fmt.Sprintf("/proc/%d/oom_score_adj", p.PID) }

// ReadOOMScore returns the thousandths of all memory that the kernel adds to the process's size when it picks one to kill.
// It is 0 once the process is gone.
func (p Process) ReadOOMScore() (int, error) {
	text, err := p.readFile("oom_score_adj")
	if text == "" {
		return 0, err
	}
	score, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil {
		return 0, fmt.Errorf("%s: %w", p.OOMScoreFile(), err)
	}
	return score, nil
}

// ResidentBytes returns the memory that the process has touched, without files and huge pages.
func (p Process) ResidentBytes() int64 {
	status := p.read("status")
	var sum int64
	for _, name := range []string{"RssAnon", "RssShmem"} {
		kiB, _ := strconv.ParseInt(strings.TrimSuffix(statusField(status, name), " kB"), 10, 64)
		sum += kiB << 10
	}
	return sum
}

// ShieldSelf gives this process the score of the host's own services, unless it has a lower one. Kubelet
// gives a pod that requests as little as the agent's nearly the highest, and its end would free nothing.
func ShieldSelf() error {
	const name = "/proc/self/oom_score_adj"
	score, err := os.ReadFile(name)
	if err != nil || bytes.HasPrefix(score, []byte("-")) {
		return err
	}
	return os.WriteFile(name, []byte("0"), 0)
}
