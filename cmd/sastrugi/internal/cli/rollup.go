package cli

import (
	"context"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/sastrugi/sastrugi/api"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/rollup"
)

func (c *cli) rollupCommand() *cobra.Command {
	list := &cobra.Command{
		Use:   "list TABLE",
		Short: "List a table's rollups, and how fresh they are",
		Args:  cobra.ExactArgs(1),
		RunE:  func(cmd *cobra.Command, args []string) error { return c.listRollups(cmd.Context(), args[0]) },
	}
	refresh := c.changes(&cobra.Command{
		Use:   "refresh TABLE NAME",
		Short: "Bring a rollup up to date now, and create its view",
		Args:  cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			path := route("tables", args[0], "rollups", args[1], "refresh")
			return c.changeRollup(cmd.Context(), http.MethodPost, path, nil, c.did("Refreshed", "Would refresh"), args[1])
		},
	})
	drop := c.changes(&cobra.Command{
		Use:   "drop TABLE NAME",
		Short: "Drop a rollup, with its table and its view",
		Args:  cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			path := route("tables", args[0], "rollups", args[1])
			return c.changeRollup(cmd.Context(), http.MethodDelete, path, nil, c.did("Dropped", "Would drop"), args[1])
		},
	})
	return parent("rollup", "Keep pre-aggregations of a table", c.createRollupCommand(), list, refresh, c.rollupViewCommand(), drop)
}

func (c *cli) createRollupCommand() *cobra.Command {
	var spec rollup.Spec
	cmd := c.changes(&cobra.Command{
		Use:   "create TABLE NAME",
		Short: "Create a rollup and fill it",
		Example: "  sastrugi rollup create prod.sales.orders daily --by 'day(ordered_at),customers.segment' \\\n" +
			"    --measure 'sum(amount),max(amount)' --join 'prod.sales.customers on customer_id = id'",
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			spec.Name, spec.By, spec.Measures = args[1], rejoin(spec.By), rejoin(spec.Measures)
			return c.changeRollup(cmd.Context(), http.MethodPost, route("tables", args[0], "rollups"), spec, c.did("Created", "Would create"), spec.Name)
		},
	})
	flags := cmd.Flags()
	flags.StringSliceVar(&spec.By, "by", nil, "`keys`: columns, nested fields, expressions, or hour, day, month or year of one")
	flags.StringSliceVar(&spec.Measures, "measure", nil, "`aggregates`: count, sum, avg, min or max of a column or an expression; count(*) is always kept")
	flags.StringArrayVar(&spec.Joins, "join", nil, "a dimension: 'TABLE on fact_column = dimension_column [and ...]'")
	flags.StringArrayVar(&spec.LeftJoins, "left-join", nil, "as --join, but rows without a match are kept")
	flags.StringVar(&spec.Into, "into", "", "the `table` of partial aggregates (default TABLE_NAME_partials)")
	flags.StringVar(&spec.View, "view", "", "the `name` of the view (default TABLE_NAME)")
	return cmd
}

// rejoin puts back together the expressions that a list flag has split at a comma inside brackets or quotes.
func rejoin(pieces []string) (whole []string) {
	depth, quoted := 0, false
	for _, piece := range pieces {
		if depth > 0 || quoted {
			whole[len(whole)-1] += "," + piece
		} else {
			whole = append(whole, piece)
		}
		for _, r := range piece {
			switch {
			case r == '\'' && (quoted || depth > 0):
				quoted = !quoted
			case r == '(' && !quoted:
				depth++
			case r == ')' && !quoted:
				depth--
			}
		}
	}
	return whole
}

func (c *cli) changeRollup(ctx context.Context, method, path string, body any, verb, name string) error {
	var result struct {
		api.RollupChange
		Reports []rollup.Report `json:"reports,omitempty"`
	}
	err := c.call(ctx, method, path, body, &result.RollupChange)
	if err == nil && result.Job != nil {
		result.Job, err = c.follow(ctx, result.Job.ID, &result.Reports)
	}
	if err != nil {
		return err
	}
	return c.show(result, func() {
		c.say("%s the rollup %s.", verb, name)
		if result.Note != "" {
			c.say("Note: %s.", result.Note)
		}
		for _, r := range result.Reports {
			c.say("Data files: %d aggregated into %s, %d outdated.", r.Read, result.Rollup.Table, r.Outdated)
			if r.ViewProblem == "" {
				c.say("Its view is %s.", result.Rollup.View)
			} else {
				c.say("Its view was not created (%s). To create it, run in Trino:\n\n%s;", r.ViewProblem, r.ViewSQL)
			}
		}
	})
}

func (c *cli) listRollups(ctx context.Context, name string) error {
	var all []rollup.Status
	if err := c.get(ctx, route("tables", name, "rollups"), &all); err != nil {
		return err
	}
	return c.show(all, func() {
		table(c, all, "The table has no rollups.", "NAME\tSTATE\tCOVERED\tUNCOVERED\tSIZE\tTABLE\tPROBLEM", func(s rollup.Status) []any {
			return []any{s.Name, s.State, s.Covered, s.Uncovered, units.Bytes(s.Bytes), s.Table, s.Problem}
		})
	})
}
