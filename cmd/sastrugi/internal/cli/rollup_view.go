package cli

import (
	"github.com/spf13/cobra"

	"github.com/sastrugi/sastrugi/rollup"
)

func (c *cli) rollupViewCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "view TABLE NAME",
		Short: "Say whether a rollup's view exists, and give the SQL that creates it",
		Args:  cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			var v rollup.ViewStatus
			if err := c.get(cmd.Context(), route("tables", args[0], "rollups", args[1], "view"), &v); err != nil {
				return err
			}
			return c.show(v, func() {
				if v.Note == "" {
					c.say("The view %s exists.", v.View)
					return
				}
				c.say("The view %s is %s: %s. To create it, run in Trino:\n\n%s;", v.View, v.Status, v.Note, v.SQL)
			})
		},
	}
}
