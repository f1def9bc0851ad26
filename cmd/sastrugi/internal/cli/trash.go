package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sastrugi/sastrugi/api"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/janitor"
	"github.com/sastrugi/sastrugi/lake/audit"
	"github.com/sastrugi/sastrugi/lake/trash"
)

func (c *cli) trashCommands() []*cobra.Command {
	return []*cobra.Command{
		parent("trash", "See and empty the trash", c.trashListCommand(), c.sweepCommand()),
		c.restoreCommand(), c.dropCommand(), c.auditCommand(),
	}
}

// forTable narrows a listing to the table in args, if there is one.
func forTable(path string, args []string, pairs ...any) string {
	if len(args) > 0 {
		pairs = append(pairs, "table", args[0])
	}
	return withQuery(path, pairs...)
}

func (c *cli) trashListCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "list [TABLE]",
		Short: "List the batches in the trash, newest first",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var batches []trash.Batch
			if err := c.get(cmd.Context(), forTable(route("trash"), args), &batches); err != nil {
				return err
			}
			return c.show(batches, func() {
				table(c, batches, "The trash is empty.", "BATCH\tTABLE\tWHEN\tSTATUS\tFILES\tSIZE\tREASON", func(b trash.Batch) []any {
					files, size := sizeOfBatch(b)
					return []any{b.ID, b.Table, b.At, b.Status, files, size, strings.TrimSuffix(b.Reason+"; "+b.Note, "; ")}
				})
			})
		},
	}
}

// sizeOfBatch shows no zero for what was never counted.
func sizeOfBatch(b trash.Batch) (files, size string) {
	if b.Files == 0 && b.Kind == trash.Dropped {
		return "", ""
	}
	if b.Files > 0 && b.Bytes == 0 {
		return fmt.Sprint(b.Files), "unknown"
	}
	return fmt.Sprint(b.Files), units.Bytes(b.Bytes)
}

func (c *cli) sweepCommand() *cobra.Command {
	var req api.SweepRequest
	cmd := c.changes(&cobra.Command{
		Use:   "sweep [TABLE]",
		Short: "Erase for good the files whose time in the trash is over; a daemon does this by itself",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				if err := req.Table.UnmarshalText([]byte(args[0])); err != nil {
					return err
				}
			}
			var swept []trash.Swept
			if err := c.post(cmd.Context(), route("trash", "sweep"), req, &swept); err != nil {
				return err
			}
			return c.show(swept, func() {
				table(c, swept, "Nothing is due.", "TABLE\t"+c.did("ERASED", "TO ERASE")+"\tSTILL NEEDED\tNOTE", func(s trash.Swept) []any {
					return []any{s.Table, len(s.Erased), s.Spared, s.Note}
				})
			})
		},
	})
	cmd.Flags().Var(optionalDuration{&req.Grace}, "grace", "erase what has been in the trash this long, instead of the configured time")
	return cmd
}

func (c *cli) restoreCommand() *cobra.Command {
	var req janitor.RestoreRequest
	var as string
	cmd := c.changes(&cobra.Command{
		Use:   "restore TABLE",
		Short: "Bring back a dropped table, an expired snapshot or files from the trash",
		Long: "Bring back a dropped table, an expired snapshot or files from the trash.\n\n" +
			"Without flags it restores the table if it was dropped, and otherwise its newest batch in the trash.\n" +
			"A snapshot comes back under the tag restored-ID; no branch moves.",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := req.As.UnmarshalText([]byte(as)); err != nil {
				return fmt.Errorf("--as: %w", err)
			}
			var restored trash.Restoration
			if err := c.post(cmd.Context(), route("tables", args[0], "restore"), req, &restored); err != nil {
				return err
			}
			return c.show(restored, func() { c.say("%s%s.", c.did("", "Nothing was changed. Afterwards: "), restored.Summary) })
		},
	})
	cmd.Flags().StringVar(&req.Batch, "batch", "", "the `id` of a batch, as trash list shows it")
	cmd.Flags().Int64Var(&req.Snapshot, "snapshot", 0, "the `id` of an expired snapshot")
	cmd.Flags().StringVar(&as, "as", "", "restore a dropped table under this `name`")
	return cmd
}

func (c *cli) dropCommand() *cobra.Command {
	return c.changes(&cobra.Command{
		Use:   "drop TABLE",
		Short: "Drop a table, and put its files in the trash",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var b trash.Batch
			if err := c.post(cmd.Context(), route("tables", args[0], "drop"), nil, &b); err != nil {
				return err
			}
			return c.show(b, func() {
				c.say("%s %s: %d files, %s. `sastrugi restore %s` undoes it until they are erased.",
					c.did("Dropped", "Would drop"), b.Table, b.Files, units.Bytes(b.Bytes), b.Table)
			})
		},
	})
}

func (c *cli) auditCommand() *cobra.Command {
	var action string
	var limit int
	cmd := &cobra.Command{
		Use:   "audit [TABLE]",
		Short: "Show the audit log, newest first",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var entries []audit.Entry
			if err := c.get(cmd.Context(), forTable(route("audit"), args, "action", action, "limit", limit), &entries); err != nil {
				return err
			}
			return c.show(entries, func() {
				table(c, entries, "The audit log is empty.", "WHEN\tWHO\tACTION\tTABLE\tWHAT", func(e audit.Entry) []any {
					return []any{e.At, e.Actor, e.Action, e.Table, e.Summary}
				})
			})
		},
	}
	cmd.Flags().StringVar(&action, "action", "", "only actions that begin so, such as trash.")
	cmd.Flags().IntVar(&limit, "limit", 50, "show this many entries")
	return cmd
}
