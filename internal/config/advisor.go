package config

import (
	"errors"
	"net/url"

	"github.com/sastrugi/sastrugi/internal/units"
)

// Advisor configures the advisor.
type Advisor struct {
	Interval     units.Duration `yaml:"interval" default:"6h" doc:"Least time between two scheduled advices on a table that has new queries. 0 leaves advice to be asked for."`
	Memory       units.Size     `yaml:"memory" default:"512MiB" doc:"What DuckDB may hold while it digests the query log and samples tables."`
	MinReduction float64        `yaml:"min_reduction" default:"0.1" doc:"Least share of a table's scanned bytes that a layout must save."`
	MaxPayback   units.Duration `yaml:"max_payback" default:"30d" doc:"How soon a rewrite must have paid for itself."`
	Cooldown     units.Duration `yaml:"cooldown" default:"7d" doc:"How long after a rewrite no other layout is proposed for the table, unless it is asked about by name."`
	OrderColumns bool           `yaml:"order_columns" doc:"Whether a layout may also choose the order in which the columns lie in a row group. Trino then reads less, but a few other engines cannot read such files: see the advisor's manual first."`
	MaxLoss      float64        `yaml:"max_loss" default:"2" doc:"If a query shape would read over so many times its present bytes under the best layout, the best one without such a loser is offered too. The autopilot keeps to it. 0 is no limit."`
	Protect      []string       `yaml:"protect" doc:"Trino users and sources whose queries that layout must not make worse at all."`
	Trino        AdvisorTrino   `yaml:"trino" doc:"The settings of your Trino that decide how many bytes it reads."`
	Rehearsal    Rehearsal      `yaml:"rehearsal" doc:"Measuring a layout on copies, before it is approved."`
	Autopilot    Autopilot      `yaml:"autopilot" doc:"Approval without a person. It is off until it is given scopes."`
}

// AdvisorTrino holds the settings of Trino that the advisor's predictions depend on.
type AdvisorTrino struct {
	Release            int        `yaml:"release" doc:"Its release, such as 483, for a log that does not give it. Imported history does not; Trino's events do."`
	SmallFileThreshold units.Size `yaml:"small_file_threshold" default:"3MiB" doc:"Its parquet.small-file-threshold: a smaller file is read whole."`
	MaxMergeDistance   units.Size `yaml:"max_merge_distance" default:"1MiB" doc:"Its parquet.max-merge-distance: a smaller gap between two column chunks is read."`
	DynamicFilters     bool       `yaml:"dynamic_filters" default:"true" doc:"Whether scans wait for the filters that joins bring. Release 434 does so only if iceberg.dynamic-filtering.wait-timeout is set."`
}

// Rehearsal says where rehearsals run, and how large they may be.
type Rehearsal struct {
	Trino     Secret         `yaml:"trino" doc:"The URL of your Trino, with a user of its own that may only read, as in https://rehearsal:password@trino:8443. Without it, queries are replayed against the footers of the new files."`
	Namespace string         `yaml:"namespace" doc:"Where the two scratch tables go, in the catalog of the table that is rehearsed. Needed with trino."`
	MaxBytes  units.Size     `yaml:"max_bytes" default:"1GiB" doc:"The most of a table that is copied."`
	MaxTime   units.Duration `yaml:"max_time" default:"15m" doc:"How long a rehearsal may take."`
}

// Validate refuses a Trino without a user or a namespace, and limits that nothing could meet.
func (r Rehearsal) Validate() error {
	u, err := url.Parse(r.Trino.Reveal())
	switch {
	case r.MaxBytes <= 0 || r.MaxTime <= 0:
		return errors.New("max_bytes and max_time must be above 0")
	case r.Trino == "":
		return nil
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User.Username() == "":
		return errors.New("trino must be a URL with a user, as in https://rehearsal:password@trino:8443")
	case r.Namespace == "":
		return errors.New("name the namespace for the scratch tables")
	}
	if _, hasPassword := u.User.Password(); hasPassword && u.Scheme != "https" {
		return errors.New("trino takes a password only over https")
	}
	return nil
}

// Autopilot approves advice within scopes and a budget.
type Autopilot struct {
	Scopes            []string   `yaml:"scopes" doc:"The scopes whose tables it may change."`
	Kinds             []string   `yaml:"kinds" doc:"The kinds of advice that it approves: layout, metrics, index or rollup. Only layout if none is given."`
	MinReduction      float64    `yaml:"min_reduction" default:"0.3" doc:"What even the low end of a prediction must save."`
	Budget            units.Size `yaml:"budget" default:"100GiB" doc:"Bytes that its approvals may rewrite in any 24 hours."`
	AllowLosers       bool       `yaml:"allow_losers" doc:"Whether it may approve advice that goes over advisor.max_loss, or harms somebody in advisor.protect."`
	RequireRehearsal  bool       `yaml:"require_rehearsal" doc:"Whether it rehearses a layout before it approves it. It then approves no other kind of advice."`
	RevertRegressions bool       `yaml:"revert_regressions" doc:"Whether it reverts what it approved, once that is measured to have made the table's queries worse or a shape go over the limit."`
}

// Validate refuses thresholds that no advice could meet.
func (a Advisor) Validate() error {
	switch {
	case !(a.MinReduction > 0 && a.MinReduction < 1):
		return errors.New("min_reduction is a share: give a number between 0 and 1")
	case a.MaxLoss != 0 && !(a.MaxLoss >= 1):
		return errors.New("max_loss is a factor: give 1 or more, or 0 for no limit")
	case a.Trino.Release < 0:
		return errors.New("trino.release is a number such as 483")
	case a.MaxPayback <= 0:
		return errors.New("max_payback must be above 0")
	case a.Memory < 128*units.MiB:
		return errors.New("memory must be at least 128MiB")
	}
	return nil
}

// Validate checks the kinds and the threshold.
func (a Autopilot) Validate() (err error) {
	if !(a.MinReduction >= 0 && a.MinReduction < 1) {
		return errors.New("min_reduction is a share: give a number between 0 and 1")
	}
	for _, kind := range a.Kinds {
		err = errors.Join(err, OneOf("kinds", kind, "layout", "metrics", "index", "rollup"))
	}
	return err
}
