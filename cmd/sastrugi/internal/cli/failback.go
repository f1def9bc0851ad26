package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/replicate"
)

func (c *cli) failBackTable() *cobra.Command {
	return c.failBackCommand("failback TABLE", "Give a promoted table's old primary what it has gained, and make it a replica again",
		func(req *replicate.FailbackRequest, name string) error { return req.Table.UnmarshalText([]byte(name)) })
}

func (c *cli) replicationFailBack() *cobra.Command {
	return c.failBackCommand("failback NAME", "Fail back every promoted table of a replication",
		func(req *replicate.FailbackRequest, name string) error {
			req.Replication = name
			return nil
		})
}

func (c *cli) failBackCommand(use, short string, choose func(*replicate.FailbackRequest, string) error) *cobra.Command {
	var req replicate.FailbackRequest
	cmd := c.changes(&cobra.Command{
		Use:   use,
		Short: short,
		Long: short + ".\n\nWithout --confirm it only shows the plan, with the old primary's commits that were never copied.\n" +
			"Stop the writers on both sides first.",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := choose(&req, args[0]); err != nil {
				return err
			}
			return c.failBack(cmd.Context(), req)
		},
	})
	cmd.Flags().StringVar(&req.Confirm, "confirm", "", "the `code` that the plan gave")
	cmd.Flags().Var(&req.Bandwidth, "bandwidth", "bytes a second for each table, such as 100MiB")
	return cmd
}

func (c *cli) failBack(ctx context.Context, req replicate.FailbackRequest) error {
	var failures []error
	if req.Confirm == "" && !c.dryRun {
		c.dryRun = true
		failures = append(failures, errors.New("nothing was changed, since a failback needs --confirm"))
	}
	var plan replicate.FailbackPlan
	if err := c.post(ctx, route("failback"), req, &plan); err != nil {
		return err
	}
	jobs := plan.Jobs
	for i := range plan.Tables {
		one := &plan.Tables[i]
		if one.Problem == "" && len(jobs) > 0 {
			if _, err := c.follow(ctx, jobs[0], one); err != nil {
				one.Problem = err.Error()
			}
			jobs = jobs[1:]
		}
		if one.Problem != "" && !c.dryRun {
			failures = append(failures, fmt.Errorf("%s has not failed back", one.Source))
		}
	}
	return errors.Join(c.show(plan, func() { c.sayFailback(plan) }), errors.Join(failures...))
}

func (c *cli) sayFailback(plan replicate.FailbackPlan) {
	for _, one := range plan.Tables {
		if one.Problem != "" {
			c.say("%s: %s", one.Source, one.Problem)
			continue
		}
		c.say("%s from %s to %s. Snapshots: %d, files: %d, size: %s.",
			c.did("Failed back", "Would fail back"), one.Source, one.Target, one.Snapshots, one.Files, units.Bytes(one.Bytes))
		for _, change := range one.Properties {
			c.say("  %s", change)
		}
		header := "UNCOPIED COMMIT\tAT\tON\tOPERATION\tROWS ADDED\tDELETED\tKEPT BY THE TAG"
		table(c, one.Uncopied, "Every commit of the old primary was copied.", header, func(u replicate.Commit) []any {
			return []any{u.SnapshotID, u.At, u.Ref, u.Operation, u.AddedRows, u.DeletedRows, u.Tag}
		})
	}
	if c.dryRun {
		c.say("To go ahead, stop the writers on both sides and run this again with --confirm %s", plan.Confirmation)
	}
}
