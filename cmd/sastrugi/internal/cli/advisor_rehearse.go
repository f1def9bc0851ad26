package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sastrugi/sastrugi/advisor"
	"github.com/sastrugi/sastrugi/api"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake/recommend"
)

func (c *cli) rehearseCommand() *cobra.Command {
	return c.changes(&cobra.Command{
		Use:   "rehearse ID",
		Short: "Measure a proposed layout, index or rollup on copies of a part of its table",
		Long: "Measure a proposed layout, index or rollup on copies of a part of its table, and correct its prediction.\n\n" +
			"Logged queries are replayed on the Trino in advisor.rehearsal, or else against the footers of the new files.\n" +
			"The table itself is only read, and the copies are removed afterwards.",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var reply api.RehearseReply
			if err := c.post(cmd.Context(), route("recommendations", args[0], "rehearse"), nil, &reply); err != nil {
				return err
			}
			if reply.Job == nil {
				return c.show(reply, func() { c.say("Would rehearse %s.", args[0]) })
			}
			var advice advisor.Advice
			if _, err := c.follow(cmd.Context(), reply.Job.ID, &advice); err != nil {
				return err
			}
			r := advice.Recommendations[0]
			err := c.show(r, func() {
				c.showRehearsal(r)
				c.say("\n%s", r.Summary)
			})
			if !r.Rehearsal.AnswersAgree {
				return errors.Join(err, errors.New("some queries answered differently from the new files"))
			}
			return err
		},
	})
}

func (c *cli) showRehearsal(r *recommend.Recommendation) {
	h, queries := r.Rehearsal, map[string]string{}
	for _, e := range r.Evidence.Shapes {
		queries[e.Fingerprint] = cmp.Or(e.SQL, e.Filter)
	}
	c.say("Rehearsed on %s (%s of the table) with %d queries, measured by %s: bytes read %s (predicted: %s less).",
		units.Bytes(h.Bytes), share(h.Share), h.Queries, h.Source, fellBy(h.Reduction), share(h.Predicted))
	for _, note := range h.Notes {
		c.say("  - %s", note)
	}
	pair := func(before, after float64) string {
		if before == 0 && after == 0 {
			return ""
		}
		return fmt.Sprintf("%.0f to %.0f", before, after)
	}
	table(c, h.Shapes, "", "BEFORE\tAFTER\tPREDICTED\tREHEARSED\tREQUESTS\tCPU MS\tMS\tANSWERS\tQUERY", func(s recommend.ShapeTrial) []any {
		var predicted string
		if s.Predicted != nil {
			predicted = share(*s.Predicted)
		}
		return []any{units.Bytes(int64(s.Before.Bytes)), units.Bytes(int64(s.After.Bytes)), predicted, share(s.Reduction),
			pair(s.Before.Requests, s.After.Requests), pair(s.Before.CPUMillis, s.After.CPUMillis), pair(s.Before.Millis, s.After.Millis),
			s.Answers, brief(cmp.Or(queries[s.Fingerprint], s.Fingerprint))}
	})
}
