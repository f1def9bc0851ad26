package cli

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sastrugi/sastrugi/advisor"
	"github.com/sastrugi/sastrugi/internal/queue"
	"github.com/sastrugi/sastrugi/optimizer"
)

func (c *cli) jobsCommands() []*cobra.Command {
	var kind, tableName, state string
	var parentID int64
	var limit int
	cmd := &cobra.Command{
		Use:   "jobs",
		Short: "List jobs, newest first",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var jobs []*queue.Job
			path := withQuery(route("jobs"), "kind", kind, "table", tableName, "state", state, "parent", parentID, "limit", limit)
			if err := c.get(cmd.Context(), path, &jobs); err != nil {
				return err
			}
			return c.show(jobs, func() { c.printJobs(jobs...) })
		},
	}
	cmd.Flags().StringVar(&kind, "kind", "", "only jobs of this kind")
	cmd.Flags().StringVar(&tableName, "table", "", "only jobs on this table")
	cmd.Flags().StringVar(&state, "state", "", "only queued, running, waiting, paused, succeeded, failed or cancelled jobs")
	cmd.Flags().Int64Var(&parentID, "parent", 0, "the children of this `job`")
	cmd.Flags().IntVar(&limit, "limit", 50, "how many to list, up to 1000")
	cmd.AddCommand(
		c.jobCommand("show", "Show a job with its arguments and result", func(cmd *cobra.Command, id string, job *queue.Job) error {
			return c.get(cmd.Context(), route("jobs", id), job)
		}),
		c.jobCommand("wait", "Follow a job to its end; without --server, run it here", func(cmd *cobra.Command, id string, job *queue.Job) error {
			if err := c.get(cmd.Context(), route("jobs", id), job); err != nil {
				return err
			}
			return c.followInto(cmd, job)
		}),
		c.changes(c.jobCommand("cancel", "Cancel a job and its children", func(cmd *cobra.Command, id string, job *queue.Job) error {
			return c.post(cmd.Context(), route("jobs", id, "cancel"), nil, job)
		})),
		c.changes(c.jobCommand("retry", "Run a failed or cancelled job again", func(cmd *cobra.Command, id string, job *queue.Job) error {
			if err := c.post(cmd.Context(), route("jobs", id, "retry"), nil, job); err != nil || c.dryRun {
				return err
			}
			return c.followInto(cmd, job)
		})),
	)
	return []*cobra.Command{cmd}
}

func (c *cli) followInto(cmd *cobra.Command, job *queue.Job) error {
	ended, err := c.follow(cmd.Context(), job.ID, nil)
	if err == nil {
		*job = *ended
	}
	return err
}

// jobCommand makes a command that does something to one job and then shows it.
func (c *cli) jobCommand(verb, short string, do func(*cobra.Command, string, *queue.Job) error) *cobra.Command {
	return &cobra.Command{
		Use:   verb + " ID",
		Short: short,
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var job queue.Job
			if err := do(cmd, args[0], &job); err != nil {
				return err
			}
			return c.show(job, func() {
				if c.dryRun {
					c.say("Would %s this job:", verb)
				}
				c.printJobs(&job)
				c.printJSON("Arguments", job.Args)
				c.printResult(&job)
			})
		},
	}
}

func (c *cli) printJobs(jobs ...*queue.Job) {
	table(c, jobs, "No jobs.", "ID\tKIND\tTABLE\tSTATE\tCREATED\tDETAIL", func(j *queue.Job) []any {
		return []any{j.ID, j.Kind, j.Table, cmp.Or(j.Activity, j.State), j.CreatedAt, cmp.Or(j.Error, outcomeText(j), progressText(j))}
	})
}

// outcomeText says what came of a job whose result tells, such as "gave way".
func outcomeText(job *queue.Job) string {
	var result struct{ Outcome string }
	if json.Unmarshal(job.Result, &result) != nil {
		return ""
	}
	return strings.ReplaceAll(result.Outcome, "_", " ")
}

// printResult shows a job's result as the command that starts such a job does.
func (c *cli) printResult(job *queue.Job) {
	var said bool
	switch job.Kind {
	case optimizer.KindOptimize:
		said = sayResult(c, job, func(r optimizer.Result) { c.say("Result: %s.", resultText(r)) })
	case optimizer.KindUndo:
		said = sayResult(c, job, c.sayUndone)
	case advisor.JobAdvise:
		said = sayResult(c, job, func(a advisor.Advice) { _ = c.showAdvice(a, false) }) // only JSON can fail
	case "clean":
		said = sayResult(c, job, c.sayCleaned)
	case "check":
		said = sayResult(c, job, c.sayCheck)
	}
	if !said {
		c.printJSON("Result", job.Result)
	}
}

// sayResult reports whether the job has a result that say could be given.
func sayResult[T any](c *cli, job *queue.Job, say func(T)) bool {
	var result T
	if string(job.Result) == "null" || json.Unmarshal(job.Result, &result) != nil {
		return false
	}
	c.say("")
	say(result)
	return true
}

func (c *cli) printJSON(title string, raw json.RawMessage) {
	if text, err := json.MarshalIndent(raw, "", "  "); err == nil && string(text) != "null" {
		c.say("\n%s: %s", title, text)
	}
}
