package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/sastrugi/sastrugi/api"
	"github.com/sastrugi/sastrugi/internal/queue"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/replicate"
)

func (c *cli) replicateCommands() []*cobra.Command {
	return []*cobra.Command{
		c.replicateTable(), c.checkReplica(), c.promoteReplica(), c.failBackTable(), c.liftTable(), c.definitions("mapping"),
		c.definitions("replication", c.replicationSync(), c.replicationStatus(), c.replicationPromote(), c.replicationFailBack(),
			c.replicationOperations(), c.replicationTransfers()),
	}
}

func sourceAndTarget(args []string) (source, target lake.Name, err error) {
	source, err1 := lake.ParseName(args[0])
	target, err2 := lake.ParseName(args[1])
	return source, target, cmp.Or(err1, err2)
}

func (c *cli) replicateTable() *cobra.Command {
	var req replicate.Request
	cmd := c.changes(&cobra.Command{
		Use:   "replicate SOURCE TARGET",
		Short: "Copy a table to another catalog or store, or bring its copy up to date",
		Args:  cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if req.Source, req.Target, err = sourceAndTarget(args); err != nil {
				return err
			}
			var reply api.SyncReply
			if err := c.post(cmd.Context(), route("replicate"), req, &reply); err != nil {
				return err
			}
			if p := reply.Plan; p != nil {
				return c.show(p, func() { c.saySync("Would copy", p.UpToDate, p.Target, p.Location, p.Snapshots, p.Files, p.Bytes) })
			}
			var op replicate.Operation
			if _, err := c.follow(cmd.Context(), reply.Job.ID, &op); err != nil {
				return err
			}
			return c.show(op, func() { c.saySync("Copied", op.Files == 0, op.Target, op.Location, op.Snapshots, op.Files, op.Bytes) })
		},
	})
	cmd.Flags().BoolVar(&req.AllSnapshots, "all-snapshots", false, "copy every snapshot, branch and tag, not only the current snapshot")
	cmd.Flags().StringSliceVar(&req.Mappings, "mapping", nil, "mappings that place a new replica")
	cmd.Flags().StringVar(&req.Location, "location", "", "where a new replica goes, in place of any mapping")
	cmd.Flags().Var(&req.Bandwidth, "bandwidth", "bytes a second, such as 100MiB")
	cmd.Flags().BoolVar(&req.Repair, "repair", false, "read the replica back, and send again what is missing or damaged")
	cmd.Flags().BoolVar(&req.Afresh, "afresh", false, "make a new copy, and then put the old one, even if diverged or promoted, in the trash")
	return cmd
}

func (c *cli) saySync(verb string, upToDate bool, target lake.Name, location string, snapshots int, files, bytes int64) {
	if upToDate {
		c.say("%s is up to date.", target)
		return
	}
	c.say("%s to %s at %s. Snapshots: %d, files: %d, size: %s.", verb, target, location, snapshots, files, units.Bytes(bytes))
}

func (c *cli) checkReplica() *cobra.Command {
	var req replicate.CheckRequest
	cmd := &cobra.Command{
		Use:   "check SOURCE TARGET",
		Short: "Check that a replica matches its source; the exit status is 0 only if it does",
		Args:  cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if req.Source, req.Target, err = sourceAndTarget(args); err != nil {
				return err
			}
			var job queue.Job
			if err := c.post(cmd.Context(), route("check"), req, &job); err != nil {
				return err
			}
			var report replicate.Report
			if _, err := c.follow(cmd.Context(), job.ID, &report); err != nil {
				return err
			}
			return errors.Join(c.show(report, func() { c.sayCheck(report) }), checkError(report))
		},
	}
	cmd.Flags().StringVar((*string)(&req.Depth), "depth", string(replicate.DepthFiles), "metadata, files (checksums too) or rows (the rows too)")
	return cmd
}

func (c *cli) sayCheck(r replicate.Report) {
	c.say("%s (depth: %s, snapshots: %d, files: %d)", r.Verdict, r.Depth, r.Snapshots, r.Files)
	for _, line := range r.Differences {
		c.say("  %s", line)
	}
	if more := r.Count - len(r.Differences); more > 0 {
		c.say("  and %d more", more)
	}
}

func checkError(r replicate.Report) error {
	switch r.Verdict {
	case replicate.Inconsistent:
		return fmt.Errorf("%s does not match %s; replicate catches up, and with --repair mends damaged files", r.Target, r.Source)
	case replicate.Failed:
		return fmt.Errorf("the check could not be finished: %s", r.Error)
	}
	return nil
}

func (c *cli) promoteReplica() *cobra.Command {
	return c.changes(&cobra.Command{
		Use:   "promote TABLE",
		Short: "Make a replica an ordinary table, which is no longer synced",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var reply api.PromoteReply
			if err := c.post(cmd.Context(), route("tables", args[0], "promote"), nil, &reply); err != nil {
				return err
			}
			return c.show(reply, func() {
				c.say("%s %s, the replica of %s.", c.did("Promoted", "Would promote"), reply.Table, reply.Source)
			})
		},
	})
}

func (c *cli) liftTable() *cobra.Command {
	var options api.LiftOptions
	var watch bool
	cmd := c.changes(&cobra.Command{
		Use:   "lift TABLE",
		Short: "Copy a table's files from other buckets or hosts to its own location, and swap them in",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("watch") {
				options.Watch = &watch
			}
			var reply api.LiftReply
			if err := c.post(cmd.Context(), route("tables", args[0], "lift"), options, &reply); err != nil {
				return err
			}
			if reply.Job != nil {
				if _, err := c.follow(cmd.Context(), reply.Job.ID, &reply.Plan); err != nil {
					return err
				}
			}
			l := reply.Plan
			if l == nil {
				return c.show(reply, func() { c.say("%s is no longer lifted after each commit.", args[0]) })
			}
			return c.show(l, func() {
				if l.Files+l.RewrittenDeletes == 0 {
					c.say("%s has no remote files.", l.Table)
					return
				}
				c.say("%s to %s. Files: %d, size: %s, delete files rewritten: %d.", c.did("Lifted", "Would lift"), l.Home, l.Files, units.Bytes(l.Bytes), l.RewrittenDeletes)
			})
		},
	})
	cmd.Flags().BoolVar(&watch, "watch", false, "have the daemon lift the table after each commit too; --watch=false ends that")
	cmd.Flags().Var(&options.Bandwidth, "bandwidth", "bytes a second, such as 100MiB")
	return cmd
}

func (c *cli) replicationSync() *cobra.Command {
	return c.changes(&cobra.Command{
		Use:   "sync NAME",
		Short: "Sync every table of a replication now",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var reply api.ReplicationSyncReply
			if err := c.post(cmd.Context(), route("replications", args[0], "sync"), nil, &reply); err != nil {
				return err
			}
			if reply.Job == nil {
				return c.show(reply, func() {
					table(c, reply.Tables, "The replication selects no table.", "WOULD SYNC", func(n lake.Name) []any { return []any{n} })
				})
			}
			_, err := c.follow(cmd.Context(), reply.Job.ID, nil)
			return errors.Join(c.showReplicas(cmd, args[0]), err)
		},
	})
}

func (c *cli) replicationStatus() *cobra.Command {
	return &cobra.Command{
		Use:   "status [NAME]",
		Short: "List replicas, with their status and lag",
		Args:  cobra.MaximumNArgs(1),
		RunE:  func(cmd *cobra.Command, args []string) error { return c.showReplicas(cmd, append(args, "")[0]) },
	}
}

func (c *cli) showReplicas(cmd *cobra.Command, replication string) error {
	var replicas []replicate.Replica
	if err := c.get(cmd.Context(), withQuery(route("replicas"), "replication", replication), &replicas); err != nil {
		return err
	}
	return c.show(replicas, func() {
		table(c, replicas, "No replicas.", "SOURCE\tTARGET\tSTATUS\tSYNCED\tLAG\tCONFIRMED\tWHY", func(r replicate.Replica) []any {
			return []any{r.Source, r.Target, r.Status, r.SyncedAt, lagText(r), r.ConfirmedAt, cmp.Or(r.Error, r.Note)}
		})
	})
}

// lagText shows no figure for a replica that has not been compared with its source.
func lagText(r replicate.Replica) string {
	if r.ConfirmedAt.IsZero() {
		return ""
	}
	return roundSeconds(r.LagSeconds, time.Second)
}

func (c *cli) replicationPromote() *cobra.Command {
	return c.changes(&cobra.Command{
		Use:   "promote NAME",
		Short: "Fail over: promote every table of a replication, and say what each lacks of its source",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var replicas []replicate.Replica
			if err := c.post(cmd.Context(), route("replications", args[0], "promote"), nil, &replicas); err != nil {
				return err
			}
			return c.show(replicas, func() {
				header := c.did("PROMOTED", "WOULD PROMOTE") + "\tSTATUS\tSYNCED\tLOSES\tWHY"
				table(c, replicas, "Every table is promoted already.", header, func(r replicate.Replica) []any {
					return []any{r.Target, r.Status, r.SyncedAt, lossText(r), cmp.Or(r.Note, r.Error)}
				})
			})
		},
	})
}

func lossText(r replicate.Replica) string {
	switch {
	case r.ConfirmedAt.IsZero() || r.Status == replicate.SourceDropped:
		return "unknown: whatever came after the last sync"
	case r.LagSeconds == 0:
		return "nothing"
	}
	return fmt.Sprintf("the commits of the last %s (snapshots: %d)", lagText(r), r.Uncopied)
}

func roundSeconds(seconds float64, to time.Duration) string {
	return time.Duration(seconds * float64(time.Second)).Round(to).String()
}

func (c *cli) replicationOperations() *cobra.Command {
	var name string
	var limit int
	cmd := &cobra.Command{
		Use:   "operations [NAME]",
		Short: "List table syncs, newest first",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var operations []replicate.Operation
			path := withQuery(route("operations"), "replication", append(args, "")[0], "table", name, "limit", limit)
			if err := c.get(cmd.Context(), path, &operations); err != nil {
				return err
			}
			return c.show(operations, func() {
				table(c, operations, "No operations.", "ID\tSTARTED\tTARGET\tOUTCOME\tFILES\tSIZE\tTOOK\tERROR", func(op replicate.Operation) []any {
					return []any{op.ID, op.StartedAt, op.Target, op.Outcome, op.Files, units.Bytes(op.Bytes), roundSeconds(op.Seconds, time.Millisecond), op.Error}
				})
			})
		},
	}
	cmd.Flags().StringVar(&name, "table", "", "only those with this source or target")
	cmd.Flags().IntVar(&limit, "limit", 50, "at most this many")
	return cmd
}

func (c *cli) replicationTransfers() *cobra.Command {
	var limit int
	cmd := &cobra.Command{
		Use:   "transfers OPERATION",
		Short: "List the files of a table sync",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := strconv.ParseInt(args[0], 10, 64); err != nil {
				return fmt.Errorf("%q is not the id of an operation; replication operations lists them", args[0])
			}
			var transfers []replicate.Transfer
			if err := c.get(cmd.Context(), withQuery(route("operations", args[0], "transfers"), "limit", limit), &transfers); err != nil {
				return err
			}
			return c.show(transfers, func() {
				table(c, transfers, "No transfers.", "KIND\tSIZE\tTOOK\tPATH", func(t replicate.Transfer) []any {
					return []any{t.Kind, units.Bytes(t.Size), roundSeconds(t.Seconds, time.Millisecond), t.Path}
				})
			})
		},
	}
	cmd.Flags().IntVar(&limit, "limit", 1000, "at most this many")
	return cmd
}
