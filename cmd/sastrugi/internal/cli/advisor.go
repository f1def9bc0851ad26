package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sastrugi/sastrugi/advisor"
	"github.com/sastrugi/sastrugi/api"
	"github.com/sastrugi/sastrugi/gateway/plan"
	"github.com/sastrugi/sastrugi/internal/queue"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake/recommend"
)

func (c *cli) advisorCommands() []*cobra.Command {
	return []*cobra.Command{
		c.adviseCommand(), c.recommendationsCommand(),
		c.decisionCommand("approve", "Approve a recommendation, and queue the job that applies it"),
		c.decisionCommand("reject", "Reject a recommendation; the same is not offered for 30 days"),
		c.decisionCommand("revert", "Undo an applied recommendation, keeping whatever was written since"),
		c.rehearseCommand(), c.impactCommand(), c.workloadCommand(), c.healthCommand(),
	}
}

func (c *cli) adviseCommand() *cobra.Command {
	var req advisor.Request
	cmd := c.changes(&cobra.Command{
		Use:   "advise [TABLE]",
		Short: "Find the changes that would make the logged queries read less",
		Long: "Find the changes that would make the logged queries read less.\n\n" +
			"It only reads the tables. Nothing changes until a recommendation is approved.",
		Example: "  sastrugi advise\n  sastrugi advise prod.sales.orders --what-if 'zorder(customer_id, order_date)'",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				req.Table = args[0]
			}
			var job queue.Job
			if err := c.post(cmd.Context(), route("advise"), req, &job); err != nil {
				return err
			}
			var advice advisor.Advice
			if _, err := c.follow(cmd.Context(), job.ID, &advice); err != nil {
				return err
			}
			return c.showAdvice(advice, req.Table != "")
		},
	})
	cmd.Flags().Var(&req.TargetSize, "target-size", "the size of the files to write; by default the advisor chooses")
	cmd.Flags().Var(&req.RowGroupSize, "row-group-size", "the size of their row groups; by default a quarter of a file")
	cmd.Flags().BoolVar(&req.LayoutOnly, "layout-only", false, "do not consider indexes and rollups, which takes longer")
	cmd.Flags().Float64Var(&req.MaxLoss, "max-loss", 0, "also offer the best layout under which no shape reads over this `factor` times as much (default advisor.max_loss)")
	cmd.Flags().StringVar(&req.Protect, "protect", "", "users and sources, with commas, whose queries that layout must not make worse at all")
	cmd.Flags().StringVar(&req.WhatIf, "what-if", "", "score this layout instead of searching: 'a, b', 'zorder(a, b)' or 'hilbert(a, b)'")
	return cmd
}

// showAdvice gives the reasons for tables without a layout as notes, so that --json stays a plain list.
func (c *cli) showAdvice(advice advisor.Advice, detailed bool) error {
	advised, failed := map[string]bool{}, 0
	for _, r := range advice.Recommendations {
		advised[r.Table] = advised[r.Table] || r.Kind == recommend.Layout
	}
	err := c.show(advice.Recommendations, func() {
		for i, r := range advice.Recommendations {
			if detailed && i > 0 {
				c.say("")
			}
			if detailed {
				c.showRecommendation(r)
			}
		}
		if !detailed && len(advice.Recommendations) > 0 {
			c.listRecommendations(advice.Recommendations)
			c.say("\nSee the evidence with `sastrugi recommendations ID`, and apply one with `sastrugi approve ID`.")
		}
		for _, f := range advice.Findings {
			if !advised[f.Table] && !f.Failed {
				c.say("%s: %s", f.Table, f.Reason)
				advised[f.Table] = true
			}
		}
		if len(advice.Findings) == 0 {
			c.say("No queries are logged yet: import some with `sastrugi import`. Meanwhile, the tables by health:\n")
		}
		if len(advice.Findings) == 0 || len(advice.Health) > 0 {
			c.listHealth(advice.Health)
		}
	})
	for _, f := range advice.Findings {
		if !advised[f.Table] {
			c.note("%s: %s", f.Table, f.Reason)
		}
		if f.Failed {
			failed++
		}
	}
	if err == nil && failed > 0 && failed == len(advice.Findings) {
		return fmt.Errorf("none of the %d tables could be analysed", failed)
	}
	return err
}

func share(x float64) string { return fmt.Sprintf("%.0f%%", 100*x) }

func (c *cli) listRecommendations(list []*recommend.Recommendation) {
	table(c, list, "There are no recommendations. Ask for some with `sastrugi advise`.", "ID\tTABLE\tSTATUS\tPREDICTED\tMEASURED\tSAVES A DAY\tADVICE",
		func(r *recommend.Recommendation) []any {
			var measured string
			if r.Impact != nil && r.Impact.Verdict != recommend.Waiting {
				if measured = share(r.Impact.MeasuredScanReduction); r.Impact.Verdict == recommend.Regressed {
					measured += " (regressed)"
				}
			}
			return []any{r.ID, r.Table, r.Status, share(r.PredictedScanReduction), measured, units.Bytes(r.SavedBytesPerDay), r.Title}
		})
}

// brief fits a statement or a filter in a table's cell.
func brief(text string) string {
	runes := []rune(strings.Join(strings.Fields(text), " "))
	if len(runes) > 80 {
		return string(runes[:79]) + "…"
	}
	return string(runes)
}

func (c *cli) showRecommendation(r *recommend.Recommendation) {
	c.say("%s: %s\n%s", r.Table, r.Title, r.Summary)
	if r.Statement != "" {
		c.say("\n  %s", r.Statement)
	}
	for _, note := range r.Evidence.Notes {
		c.say("  - %s", note)
	}
	if len(r.Evidence.Shapes) > 0 {
		c.say("")
		c.listShapes(r.Evidence.Shapes)
	}
	if r.Rehearsal != nil {
		c.say("")
		c.showRehearsal(r)
	}
	if len(r.Evidence.Alternatives) > 1 {
		c.say("")
		table(c, r.Evidence.Alternatives, "", "SAVES\tBEST OF EACH FAMILY", func(a recommend.Alternative) []any { return []any{share(a.Reduction), a.Layout} })
	}
	switch {
	case r.ID == "":
	case r.Status == recommend.Proposed && r.CostBytes > 0 && r.Rehearsal == nil:
		c.say("\nMeasure it first with: sastrugi rehearse %s\nApprove it with: sastrugi approve %[1]s", r.ID)
	case r.Status == recommend.Proposed:
		c.say("\nApprove it with: sastrugi approve %s", r.ID)
	default:
		c.say("")
		table(c, r.History, "", "STATUS\tAT\tBY\tNOTE", func(d recommend.Decision) []any { return []any{d.Status, d.At, d.By, d.Note} })
	}
}

// shownGainers is how many of the shapes that do not lose are printed.
const shownGainers = 15

func (c *cli) listShapes(all []recommend.ShapeEffect) {
	var shown []recommend.ShapeEffect
	for i, s := range all {
		if i < shownGainers || s.Reduction < 0 {
			shown = append(shown, s)
		}
	}
	table(c, shown, "", "QUERIES\tNOW\tAFTER\tSAVES\tUSER\tSOURCE\tFILTER", func(s recommend.ShapeEffect) []any {
		return []any{s.Queries, units.Bytes(s.BytesBefore), units.Bytes(s.BytesAfter), share(s.Reduction), s.User, s.Source, brief(cmp.Or(s.Filter, s.SQL))}
	})
	if more := len(all) - len(shown); more > 0 {
		c.say("%d more shapes gain less, and lose nothing; --json lists them.", more)
	}
}

func (c *cli) recommendationsCommand() *cobra.Command {
	var tableName, status string
	cmd := &cobra.Command{
		Use:   "recommendations [ID]",
		Short: "List the recommendations, or show one with its evidence",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				var r recommend.Recommendation
				if err := c.get(cmd.Context(), route("recommendations", args[0]), &r); err != nil {
					return err
				}
				return c.show(r, func() { c.showRecommendation(&r) })
			}
			var list []*recommend.Recommendation
			if err := c.get(cmd.Context(), withQuery(route("recommendations"), "table", tableName, "status", status), &list); err != nil {
				return err
			}
			return c.show(list, func() { c.listRecommendations(list) })
		},
	}
	cmd.Flags().StringVar(&tableName, "table", "", "only this table's")
	cmd.Flags().StringVar(&status, "status", "proposed,applying,applied,failed,reverting", "only those in these statuses; '' for all")
	return cmd
}

func (c *cli) decisionCommand(verb, short string) *cobra.Command {
	var req api.DecisionRequest
	var selection advisor.Selection
	var wait bool
	filters := selectionFlags(verb, &selection)
	cmd := c.changes(&cobra.Command{
		Use:   verb + " ID",
		Short: short,
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 || anyChanged(filters) {
				if req.DeclareSortOrder {
					return errors.New("--declare-sort-order is for a single recommendation")
				}
				selection.IDs = args
				return c.decideAll(cmd.Context(), verb, api.SelectionRequest{Selection: selection, Note: req.Note}, wait && !c.dryRun)
			}
			var r recommend.Recommendation
			// Without a daemon nobody else would run a revert, which is wanted at once.
			waits := !c.dryRun && (wait || verb == "revert" && c.server == "")
			if err := c.post(cmd.Context(), route("recommendations", args[0], verb), req, &r); err != nil {
				if !waits || !c.isUnderWay(cmd.Context(), verb, args[0], &r) {
					return err
				}
				c.note("%s is %s already; going on with job %d.", r.ID, r.Status, r.Job)
			}
			if waits && (r.Status == recommend.Applying || r.Status == recommend.Reverting) {
				if err := c.awaitDecision(cmd.Context(), &r); err != nil {
					return err
				}
			}
			return c.show(r, func() { c.sayDecided(&r) })
		},
	})
	cmd.Flags().StringVar(&req.Note, "note", "", "why, for the recommendation's history")
	if verb != "revert" {
		cmd.Use, cmd.Args = verb+" [ID...]", cobra.ArbitraryArgs
		cmd.Example = fmt.Sprintf("  sastrugi %s k3x9q2ab\n  sastrugi %[1]s --scope analytics --kind layout --min-reduction 0.3 --dry-run", verb)
		cmd.Flags().AddFlagSet(filters)
	}
	if verb != "reject" {
		cmd.Flags().BoolVar(&wait, "wait", false, "wait for the job; without --server, run it here")
	}
	if verb == "approve" {
		cmd.Flags().BoolVar(&req.DeclareSortOrder, "declare-sort-order", false, "also make a linear layout the table's sort order, which slows its writers")
	}
	return cmd
}

// isUnderWay reads a recommendation into r, and reports whether the same decision was taken and is not yet carried out,
// as after a command that was killed.
func (c *cli) isUnderWay(ctx context.Context, verb, id string, r *recommend.Recommendation) bool {
	if c.get(ctx, route("recommendations", id), r) != nil {
		return false
	}
	return verb == "approve" && r.Status == recommend.Applying || verb == "revert" && r.Status == recommend.Reverting
}

func (c *cli) awaitDecision(ctx context.Context, r *recommend.Recommendation) error {
	if _, err := c.follow(ctx, r.Job, nil); err != nil {
		return err
	}
	return c.get(ctx, route("recommendations", r.ID), r)
}

func (c *cli) sayDecided(r *recommend.Recommendation) {
	c.say("%s %s %s: %s on %s.", r.ID, c.did("is", "would be"), r.Status, r.Title, r.Table)
	switch {
	case r.Status == recommend.Accepted:
		c.say("Sastrugi leaves this change to you:\n\n  %s", r.Statement)
	case c.dryRun && r.Status == recommend.Applying:
		c.say("%s", r.Summary)
	case c.dryRun:
	case r.Status == recommend.Applying || r.Status == recommend.Reverting:
		c.say("Job %d is queued, for `sastrugi serve` to run.", r.Job)
	case r.Status == recommend.Applied:
		c.say("Once its queries have run again, see what it saved with: sastrugi impact %s", r.ID)
	}
}

func (c *cli) impactCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "impact ID",
		Short: "Show what an applied recommendation was measured to save, beside the prediction",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var impact recommend.Impact
			if err := c.get(cmd.Context(), route("recommendations", args[0], "impact"), &impact); err != nil {
				return err
			}
			return c.show(impact, func() { c.showImpact(impact) })
		},
	}
}

func fellBy(reduction float64) string {
	if reduction < 0 {
		return "rose by " + share(-reduction)
	}
	return "fell by " + share(reduction)
}

func (c *cli) showImpact(impact recommend.Impact) {
	if impact.Verdict != recommend.Waiting {
		c.say("As %s reported, bytes read %s (predicted: %s less) and latency %s, over %d queries before and %d after.\n",
			cmp.Or(impact.Source, "the query log"), fellBy(impact.MeasuredScanReduction), share(impact.PredictedScanReduction),
			fellBy(impact.MeasuredLatencyReduction), impact.QueriesBefore, impact.QueriesAfter)
		table(c, impact.Shapes, "", "BEFORE\tAFTER\tPREDICTED\tMEASURED\tMS BEFORE\tMS AFTER\tQUERY", func(s recommend.ShapeImpact) []any {
			var predicted string
			if s.Predicted != nil {
				predicted = share(*s.Predicted)
			}
			return []any{units.Bytes(s.BytesBefore), units.Bytes(s.BytesAfter), predicted, share(s.Measured), int(s.MillisBefore), int(s.MillisAfter), brief(s.SQL)}
		})
	}
	if impact.Note != "" {
		c.say("%s", impact.Note)
	}
}

func (c *cli) workloadCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "workload TABLE",
		Short: "Show a table's most filtered columns and costliest query shapes",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var p advisor.Profile
			if err := c.get(cmd.Context(), route("tables", args[0], "workload"), &p); err != nil {
				return err
			}
			coverage, whyNot := c.coverage(cmd.Context(), args[0])
			shown := struct {
				advisor.Profile
				Gateway *plan.Coverage `json:"gateway,omitempty"`
			}{p, coverage}
			return c.show(shown, func() {
				table(c, p.Columns, "No logged query filters it.", "COLUMN\tSCANS\tSHARE\tOPERATORS", func(u advisor.ColumnUse) []any {
					return []any{u.Column, u.Scans, share(u.Share), strings.Join(u.Operators, ", ")}
				})
				c.say("")
				table(c, p.Shapes, "No logged query reads it.", "SCANS\tREAD\tQUERY", func(s advisor.ShapeCost) []any {
					return []any{s.Scans, units.Bytes(s.Bytes), brief(s.SQL)}
				})
				c.showCoverage(coverage, whyNot)
			})
		},
	}
}

func (c *cli) healthCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "health [TABLE]",
		Short: "Rank the tables by health, worst first; it needs no query log",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var list []advisor.TableHealth
			if err := c.get(cmd.Context(), withQuery(route("table-health"), "table", strings.Join(args, "")), &list); err != nil {
				return err
			}
			return c.show(list, func() { c.listHealth(list) })
		},
	}
}

func (c *cli) listHealth(list []advisor.TableHealth) {
	table(c, list, "The catalogs have no tables.", "HEALTH\tTABLE\tSIZE\tFILES\tPROBLEMS", func(h advisor.TableHealth) []any {
		return []any{h.Score, h.Table, units.Bytes(h.Bytes), h.Files, strings.Join(h.Problems, "; ")}
	})
}
