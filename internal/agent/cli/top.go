package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/report"
)

const (
	// leastInterval is ten of the ticks in which the kernel counts a CPU's time.
	leastInterval = 100 * time.Millisecond
	// stockLife spares the node and the API server a whole look at each refresh.
	stockLife   = 10 * time.Second
	clearScreen = "\x1b[H\x1b[2J"
)

func (a *app) top() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Show how each pool is used, and how many cores it could give up",
		Long: "Show each pool's size, what is promised, what is spare, how busy it is and how long\n" +
			"threads wait for it, with the guests that wait longest. It refreshes in a terminal,\n" +
			"and prints once into a pipe.",
		Example: "  sudo kubelet-cpu-agent top\n  sudo kubelet-cpu-agent top --interval 10s -o json",
	}
	interval := cmd.Flags().Duration("interval", 2*time.Second, "`time` over which the load is measured")
	a.podsFlag(cmd)
	return a.withSettings(cmd, func(ctx context.Context, ag *agent.Agent) error {
		if *interval < leastInterval {
			return errors.New("--interval must be at least " + leastInterval.String())
		}
		refreshes := a.output == "text" && ag.Host.Live && a.isTerminal(a.Stdout)
		for {
			stock, faults := ag.Stock(ctx)
			if ctx.Err() != nil {
				return nil
			} else if stock == nil {
				a.terminal(a.Stderr).Findings(faults)
				return exitFailed
			}
			if err := a.showLoad(ctx, ag, stock, *interval, refreshes); err != nil || !refreshes {
				return err
			}
		}
	})
}

// showLoad prints once, or again and again until the stock is old.
func (a *app) showLoad(ctx context.Context, ag *agent.Agent, stock *outcome.Stock, interval time.Duration, refreshes bool) error {
	var load census.Load
	if ag.Host.Live {
		load.To = census.TakeSample(ag.Host, stock.Guests)
	}
	for began := time.Now(); ; {
		if ag.Host.Live {
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(interval):
			}
			load = census.Load{From: load.To, To: census.TakeSample(ag.Host, stock.Guests)}
		}
		top := report.NewTop(stock, load)
		err := show(a, top, func(t report.Terminal) {
			if refreshes {
				fmt.Fprint(t.Out, clearScreen)
			}
			t.Top(top)
		})
		if err != nil || !refreshes || time.Since(began) >= stockLife {
			return err
		}
	}
}
