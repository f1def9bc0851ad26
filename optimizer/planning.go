package optimizer

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/sastrugi/sastrugi/internal/config"
	"github.com/sastrugi/sastrugi/internal/custody"
	"github.com/sastrugi/sastrugi/internal/layout"
	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/rows"
	"github.com/sastrugi/sastrugi/optimizer/internal/activity"
	"github.com/sastrugi/sastrugi/optimizer/internal/plan"
	"github.com/sastrugi/sastrugi/optimizer/internal/survey"
)

// ScopeProperty is the table property that limits the table's layout to some of its files. It is set with a layout
// that was asked for with a condition or for new data only, so that autotune does not go on to rewrite the rest.
const ScopeProperty = layout.Property + ".scope"

type layoutScope struct {
	Version int            `json:"version"`
	Since   time.Time      `json:"since,omitzero"`
	Where   predicate.Expr `json:"where,omitzero"`
}

// How many manifests a tidy-up must save.
const (
	spareManifestsAsked = 8
	spareManifestsAuto  = 50
)

// intent is all that a plan depends on besides the table's files and their history.
type intent struct {
	table  *lake.Table
	goal   survey.Goal
	rules  plan.Rules
	tuning config.Tuning
	source string // of the tuning's level
	// guarded says that the goal is the table's own layout, so that work towards it is void once that changes.
	guarded bool

	engine     string // empty is the embedded one
	sparkAbove int64  // the size of a group above which Spark takes it from the embedded engine; 0 for never
}

// settings returns the intent of a request, without checking that the table can be rewritten.
func (s *Service) settings(ctx context.Context, t *lake.Table, r Request) (in intent, err error) {
	in = intent{table: t, guarded: !r.Once}
	if in.tuning, in.source, err = s.tuning(ctx, t); err != nil {
		return in, err
	}
	if in.goal, err = goalOf(t, r, s.now()); err != nil {
		return in, invalidError{fmt.Errorf("optimize %s: %w", t.Name, err)}
	}
	in.rules = plan.Rules{
		Target: in.goal.Layout.FileSize, MaxGroup: int64(in.tuning.MaxGroup), MaxBytes: r.MaxBytes, Order: in.goal.Order(),
		MinFiles: in.tuning.MinFiles, Drift: in.tuning.Drift, DeleteRatio: in.tuning.DeleteRatio,
		NewOnly: r.NewDataOnly || !in.goal.LayoutSince.IsZero(),
	}
	return in, nil
}

// resolve returns the intent of a person's request.
func (s *Service) resolve(ctx context.Context, t *lake.Table, r Request) (intent, error) {
	if objection := custody.ToOptimize(t.Metadata); objection != nil {
		return intent{}, fmt.Errorf("optimize %s: %w", t.Name, objection)
	}
	if err := rows.Check(t, nil); err != nil {
		return intent{}, err
	}
	in, err := s.settings(ctx, t, r)
	if err != nil {
		return in, err
	}
	if err := s.chooseEngine(&in, r.Engine); err != nil {
		return in, invalidError{fmt.Errorf("optimize %s: %w", t.Name, err)}
	}
	if in.engine == config.EngineTrino && (r.Layout != nil || r.All) {
		return in, invalidError{fmt.Errorf("optimize %s: the trino engine only merges small files and folds in deletes; use the embedded or the spark engine", t.Name)}
	}
	in.rules.Thorough, in.rules.All = true, r.All
	in.rules.Insist = r.Layout != nil
	in.rules.Split = (r.TargetSize > 0 || r.Layout != nil && r.Layout.FileSize > 0) && !r.NewDataOnly && in.engine != config.EngineTrino
	return in, nil
}

func goalOf(t *lake.Table, r Request, now time.Time) (g survey.Goal, err error) {
	if err := r.validate(); err != nil {
		return g, err
	}
	schema, scope := t.Metadata.CurrentSchema(), layoutScope{}
	if r.Layout == nil {
		if g, scope, err = storedGoal(t, r.TargetSize); err != nil {
			return g, fmt.Errorf("table property %s: %w; set another layout, or `none`", layout.Property, err)
		}
	} else if g, err = survey.NewGoal(t, *r.Layout, r.TargetSize); err != nil {
		return g, err
	} else if r.NewDataOnly {
		scope.Since = now
	}
	if r.DeclareSortOrder {
		if _, err := r.Layout.SortOrder(schema, 1); err != nil {
			return g, err
		}
	}
	if err := predicate.Check(r.Where, schema); err != nil {
		return g, fmt.Errorf("where: %w", err)
	}
	g.Where, g.LayoutWhere, g.LayoutSince = predicate.Bind(r.Where, schema), predicate.Bind(scope.Where, schema), scope.Since
	return g, nil
}

func storedGoal(t *lake.Table, target int64) (g survey.Goal, scope layoutScope, err error) {
	l, err := layout.FromProperties(t.Metadata.Properties())
	if err != nil {
		return g, scope, err
	}
	if text := t.Property(ScopeProperty); text != "" {
		if err := json.Unmarshal([]byte(text), &scope); err != nil || scope.Version != formatVersion {
			return g, scope, fmt.Errorf("its scope in %s cannot be read by this release", ScopeProperty)
		}
	}
	g, err = survey.NewGoal(t, l, target)
	return g, scope, err
}

// work is a plan, with the tidying that follows it.
type work struct {
	plan.Plan
	intent
	view       *survey.View
	dangling   int
	wholeTable bool // Trino is to do it in one statement
}

// makePlan plans the partitions with the given keys, or all if keys is nil. The history may be nil.
func (s *Service) makePlan(ctx context.Context, in intent, keys []string, history *activity.History) (*work, error) {
	view, err := s.reader.ReadWhere(s.manifests.Mark(ctx), in.table, keys, in.partitionFilter())
	if err != nil {
		return nil, err
	}
	deletes, err := survey.ReadDeletes(ctx, in.table, view.Files)
	if err != nil {
		return nil, err
	}
	input := survey.Describe(in.table, deletes, in.goal, in.engine == config.EngineTrino)
	if history != nil {
		for _, p := range input.Partitions {
			p.IdleAt, p.CoolAt = history.Cooling(p.Key, in.tuning.Cool.Std())
			p.BusyUntil = history.BusyUntil(p.Key, in.tuning.Quiet.Std())
		}
	}
	rules := in.rules
	rules.Reads = s.readsOf(ctx, in.table, input.Files)
	w := &work{Plan: plan.Make(input.Partitions, rules, s.now()), intent: in, view: view, dangling: len(deletes.Dangling())}
	w.Skipped = append(w.Skipped, input.Unreadable...)
	if in.engine == config.EngineTrino {
		return w, w.fitTrino(input)
	}
	return w, nil
}

// partitionFilter says which partitions a plan must see. Trino's statement may cover partitions that were not asked for.
func (in intent) partitionFilter() predicate.Filter {
	if in.engine == config.EngineTrino {
		return predicate.Filter{}
	}
	return in.goal.Where
}

// mergesManifests reports whether saving so many manifests is worth a commit.
func mergesManifests(spare int, thorough bool) bool {
	return spare >= spareManifestsAuto || thorough && spare >= spareManifestsAsked
}
