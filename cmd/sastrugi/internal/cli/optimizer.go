package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sastrugi/sastrugi/api"
	"github.com/sastrugi/sastrugi/internal/layout"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/optimizer"
)

// shownRows is how many groups or partitions are printed; --json has them all.
const shownRows = 20

func (c *cli) optimizerCommands() []*cobra.Command {
	return []*cobra.Command{
		c.optimizeCommand(), c.undoCommand(), c.holdCommand(), c.releaseCommand(),
		c.tablesCommand(), c.inspectCommand(), c.statusCommand(), c.alertsCommand(),
	}
}

var layoutFlags = map[string]layout.Kind{"sort": layout.Linear, "zorder": layout.ZOrder, "hilbert": layout.Hilbert}

func (c *cli) optimizeCommand() *cobra.Command {
	var req api.OptimizeRequest
	var noWait bool
	cmd := c.changes(&cobra.Command{
		Use:   "optimize TABLE",
		Short: "Merge small files, fold in deletes, and sort or cluster a table",
		Long: "Merge small files, fold in deletes, and sort or cluster a table.\n\n" +
			"A layout given here becomes the table's, and later runs bring new data into it. What is already good is left alone.",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			for flag, kind := range layoutFlags {
				if f := cmd.Flag(flag); f.Changed {
					l, err := layout.ParseColumns(kind, f.Value.String())
					if err != nil {
						return fmt.Errorf("--%s: %w", flag, err)
					}
					req.Layout = l.Encode()
				}
			}
			return c.optimize(cmd.Context(), args[0], req, !noWait)
		},
	})
	f := cmd.Flags()
	f.String("sort", "", "sort by these `columns`, such as \"day(ts), user_id desc\"")
	f.String("zorder", "", "cluster by a Z-order of these `columns`")
	f.String("hilbert", "", "cluster along a Hilbert curve through these `columns`")
	f.StringVar(&req.Layout, "layout", "", "any layout, as text or JSON; none removes the table's")
	cmd.MarkFlagsMutuallyExclusive("sort", "zorder", "hilbert", "layout")
	f.BoolVar(&req.Once, "once", false, "do not make the layout the table's")
	f.BoolVar(&req.DeclareSortOrder, "declare-sort-order", false, "also set the table's Iceberg sort order, which slows its writers")
	f.StringVar(&req.Where, "where", "", "only files that may hold rows matching this SQL `condition`")
	f.BoolVar(&req.NewDataOnly, "new-data-only", false, "leave the order of existing data")
	f.BoolVar(&req.All, "all", false, "rewrite good files too")
	f.Var(&req.MaxBytes, "max-bytes", "rewrite at most this much, most-read partitions first")
	f.Var(&req.TargetSize, "target-size", "the size of the new files (default: the layout's, or write.target-file-size-bytes)")
	f.Var(&req.Memory, "memory", "the memory cap; larger sorts spill to disk (default: optimizer.memory)")
	f.BoolVar(&req.AllowGrowth, "allow-growth", false, "commit even if the new files are far larger than the old")
	f.StringVar(&req.Engine, "engine", "", "embedded, spark or trino (default: that of the table's policy)")
	f.BoolVar(&noWait, "no-wait", false, "only queue the job, for a daemon to run")
	return cmd
}

func (c *cli) optimize(ctx context.Context, name string, req api.OptimizeRequest, wait bool) error {
	var out struct {
		api.OptimizeReply
		*optimizer.Result
	}
	if err := c.post(ctx, route("tables", name, "optimize"), req, &out.OptimizeReply); err != nil {
		return err
	}
	if !c.json {
		c.showPlan(out.Plan)
	}
	if out.Job == nil || !wait {
		return c.show(out, func() {
			if out.Job != nil {
				c.say("Queued as job %d.", out.Job.ID)
			}
		})
	}
	var err error
	out.Result = new(optimizer.Result)
	if out.Job, err = c.follow(ctx, out.Job.ID, out.Result); err != nil {
		return err
	}
	return c.show(out, func() {
		if out.Commits > 0 {
			c.say("Job %d: %s, in %s.", out.Job.ID, resultText(*out.Result), out.Job.FinishedAt.Sub(out.Job.StartedAt).Round(100*time.Millisecond))
		}
		if out.Outcome == "gave_way" {
			c.say("Job %d gave way, and rewrote nothing.", out.Job.ID)
		}
		for _, reason := range out.GaveWay {
			c.say("Some groups %s.", reason)
		}
	})
}

func resultText(r optimizer.Result) string {
	var parts []string
	if r.FilesRemoved > 0 {
		parts = append(parts, fmt.Sprintf("rewrote %d files (%s) as %d (%s)", r.FilesRemoved, units.Bytes(r.BytesRead), r.FilesAdded, units.Bytes(r.BytesWritten)))
	}
	if r.DeletesRemoved > 0 {
		parts = append(parts, fmt.Sprintf("removed %d delete files", r.DeletesRemoved))
	}
	if r.ManifestsMerged {
		parts = append(parts, "merged manifests")
	}
	if len(parts) > 0 && len(r.GaveWay) > 0 {
		parts = append(parts, "but some groups gave way")
	}
	return cmp.Or(strings.Join(parts, ", "), strings.Join(r.GaveWay, "; "), "nothing to do")
}

func (c *cli) showPlan(p *optimizer.Preview) {
	if len(p.Groups) > 0 {
		table(c, p.Groups[:min(len(p.Groups), shownRows)], "", "PARTITION\tFILES\tSIZE\tENGINE\tWHY", func(g optimizer.Group) []any {
			name := g.Partitions[0]
			if more := len(g.Partitions) - 1; more > 0 {
				name += fmt.Sprintf(" and %d more", more)
			}
			return []any{name, g.Files, units.Bytes(g.Bytes), g.Engine, g.Reason}
		})
		e := p.Estimate
		c.say("%d files (%s) in %d commits, to files of %s, order: %s.", p.Files, units.Bytes(p.Bytes), len(p.Groups), units.Bytes(p.TargetSize), cmp.Or(p.Layout, "as it is"))
		c.say("Estimate: %s, about %s of scratch disk, and %s more storage until the old snapshots expire.",
			(time.Duration(e.Seconds+1) * time.Second).String(), units.Bytes(e.ScratchBytes), units.Bytes(e.ExtraStorageBytes))
	}
	if p.Estimate.Grows {
		c.say("Warning: in this order the rows compress far worse. Such a group is committed only with --allow-growth.")
	}
	if p.BusyPartitions > 0 {
		c.say("Note: %d of these partitions had a MERGE, UPDATE or DELETE lately. One that is running there when the rewrite commits will fail.", p.BusyPartitions)
	}
	if p.DanglingDeletes > 0 {
		c.say("%d delete files apply to nothing, and can be dropped.", p.DanglingDeletes)
	}
	if p.MergeManifests {
		c.say("The manifests are worth merging.")
	}
	if len(p.Groups)+p.DanglingDeletes == 0 && !p.MergeManifests {
		if slices.ContainsFunc(p.Skipped, func(s optimizer.Skip) bool { return s.Blocked }) {
			c.say("%s needs rewriting, but none of it can be done now.", p.Table)
		} else {
			c.say("Nothing to rewrite in %s.", p.Table)
		}
	}
	c.showSkips(p.Skipped)
}

// showSkips prints a line for each reason.
func (c *cli) showSkips(skips []optimizer.Skip) {
	counts := map[string]int{}
	for _, s := range skips {
		counts[s.Reason]++
	}
	for _, s := range skips {
		n := counts[s.Reason]
		if n == 0 {
			continue
		}
		counts[s.Reason] = 0
		where, until := cmp.Or(s.Partition, "the table"), ""
		if n > 1 {
			where += fmt.Sprintf(" and %d more", n-1)
		}
		if !s.Until.IsZero() {
			until = " (until " + cellText(s.Until) + ")"
		}
		c.say("Left alone: %s: %s%s.", where, s.Reason, until)
	}
}

func (c *cli) undoCommand() *cobra.Command {
	return c.changes(&cobra.Command{
		Use:   "undo JOB",
		Short: "Swap back the files that an optimize job rewrote, or say why that is unsafe",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var reply api.UndoReply
			if err := c.post(cmd.Context(), route("jobs", args[0], "undo"), nil, &reply); err != nil {
				return err
			}
			if reply.Job != nil {
				if reply.Job, err = c.follow(cmd.Context(), reply.Job.ID, reply.Plan); err != nil {
					return err
				}
			}
			return c.show(reply, func() { c.sayUndone(*reply.Plan) })
		},
	})
}

func (c *cli) sayUndone(u optimizer.UndoResult) {
	c.say("%s %d files of %s in place of %d.", c.did("Restored", "Would restore"), u.FilesRestored, u.Table, u.FilesRemoved)
	if u.LayoutRestored {
		c.say("%s its earlier layout.", c.did("Restored", "Would restore"))
	}
	if u.Kept != "" {
		c.say("The rewritten files stay: %s.", u.Kept)
	}
}

func (c *cli) holdCommand() *cobra.Command {
	req := api.HoldRequest{For: units.Duration(6 * time.Hour)}
	cmd := c.changes(&cobra.Command{
		Use:   "hold TABLE",
		Short: "Keep rewrites from committing to a table, as for the length of a MERGE",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var hold optimizer.Hold
			if err := c.post(cmd.Context(), route("tables", args[0], "holds"), req, &hold); err != nil {
				return err
			}
			return c.show(hold, func() { c.say("%s %s until %s.", c.did("Holding", "Would hold"), args[0], cellText(hold.Until)) })
		},
	})
	cmd.Flags().Var(&req.For, "for", "how long it lasts unless it is released")
	cmd.Flags().StringVar(&req.Name, "name", "", "tells the holds of different pipelines apart")
	return cmd
}

func (c *cli) releaseCommand() *cobra.Command {
	var name string
	cmd := c.changes(&cobra.Command{
		Use:   "release TABLE",
		Short: "End a hold",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var holds []optimizer.Hold
			if err := c.call(cmd.Context(), http.MethodDelete, withQuery(route("tables", args[0], "holds"), "name", name), nil, &holds); err != nil {
				return err
			}
			return c.show(holds, func() {
				table(c, holds, "The table has no hold.", "STILL HELD BY\tSET BY\tUNTIL", func(h optimizer.Hold) []any { return []any{h.Name, h.Actor, h.Until} })
			})
		},
	})
	cmd.Flags().StringVar(&name, "name", "", "the name that the hold was set with")
	return cmd
}
