package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sastrugi/sastrugi/api"
	"github.com/sastrugi/sastrugi/capture"
	"github.com/sastrugi/sastrugi/internal/units"
)

func (c *cli) captureCommands() []*cobra.Command {
	status := &cobra.Command{
		Use:   "capture",
		Short: "Show what became of Trino's events, and the size of the query log",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var s capture.Status
			if err := c.get(cmd.Context(), route("capture"), &s); err != nil {
				return err
			}
			return c.show(s, func() { c.printCapture(s) })
		},
	}
	status.AddCommand(c.changes(&cobra.Command{
		Use:   "land",
		Short: "Move acknowledged events into the query log now",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var landed api.Landed
			if err := c.post(cmd.Context(), route("capture", "land"), nil, &landed); err != nil {
				return err
			}
			return c.show(landed, func() { c.say("%s %s.", c.did("Landed", "Would land"), countQueries(landed.Queries)) })
		},
	}))
	return []*cobra.Command{c.importCommand(), status}
}

func (c *cli) printCapture(s capture.Status) {
	if s.Log.Error != "" {
		c.say("Query log %s: %s", s.Log.Table, s.Log.Error)
	} else {
		c.say("Query log %s: %d rows, %d files, %s.", s.Log.Table, s.Log.Rows, s.Log.Files, units.Bytes(s.Log.Bytes))
	}
	if s.Waiting.Events > 0 {
		c.say("Waiting to land: %s, since %s.", countQueries(int(s.Waiting.Events)), cellText(s.Waiting.Oldest))
	}
	table(c, s.Counts, "No event has arrived yet.", "OUTCOME\tCOUNT\tLAST\tDETAIL", func(n capture.Count) []any {
		return []any{n.Outcome, n.Total, n.LastAt, n.LastDetail}
	})
	refusals := slices.DeleteFunc(s.Causes, func(cause capture.Cause) bool { return !strings.HasPrefix(cause.Outcome, "refused_") })
	if len(refusals) > 0 {
		c.say("")
		table(c, refusals, "", "REFUSAL\tCOUNT\tLAST\tCAUSE", func(cause capture.Cause) []any {
			return []any{cause.Outcome, cause.Total, cause.LastAt, cause.Detail}
		})
	}
}
