package janitor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/lake/rewrite"
	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/audit"
	"github.com/sastrugi/sastrugi/lake/rows"
)

// TTL is what the TTL janitor did, or would do. The files leave the current snapshot; they go to the trash when older snapshots expire.
type TTL struct {
	Removal
	Column    string    `json:"column"`
	Before    time.Time `json:"before" doc:"Rows older than this are removed."`
	Rewritten []string  `json:"rewritten" doc:"Files that also hold newer rows, and are written again without the old."`
}

// ttlPlan divides the files that hold expired rows.
type ttlPlan struct {
	column       string
	before       time.Time
	old, stays   predicate.Filter
	whole, mixed []lake.File
}

// planTTL is pure. With no column it takes that of the table's time partition, and drops whole files only.
func planTTL(t *lake.Table, files *lake.Files, column string, before time.Time) (plan ttlPlan, err error) {
	schema := t.Metadata.CurrentSchema()
	plan.column = strings.ToLower(column)
	if column == "" {
		if plan.column, err = timePartitionColumn(t); err != nil {
			return plan, err
		}
	}
	field, _, ok := predicate.FindColumn(schema, plan.column)
	if !ok {
		return plan, fmt.Errorf("the TTL column %q is not in the schema", plan.column)
	}
	limit, ok := timeLiteral(field.Type, before)
	if !ok {
		return plan, fmt.Errorf("the TTL column %q is of type %s; it must be a date or a timestamp", plan.column, field.Type)
	}
	plan.before = before
	plan.old = predicate.Bind(predicate.Compare(plan.column, predicate.Lt, limit), schema)
	// A row whose time is null has no age, and stays.
	plan.stays = predicate.Bind(predicate.AnyOf(predicate.Compare(plan.column, predicate.Ge, limit), predicate.Compare(plan.column, predicate.IsNull)), schema)
	if plan.old.IsAny() || plan.stays.IsAny() {
		return plan, fmt.Errorf("the TTL column %q cannot be compared with %s", plan.column, limit)
	}
	for _, f := range files.Data {
		switch spec := t.Metadata.PartitionSpecByID(int(f.SpecID())); {
		case !plan.stays.MayMatchFile(spec, f):
			plan.whole = append(plan.whole, f)
		case column != "" && plan.old.MayMatchFile(spec, f):
			plan.mixed = append(plan.mixed, f)
		}
	}
	return plan, nil
}

func timeLiteral(t iceberg.Type, at time.Time) (predicate.Literal, bool) {
	switch t.(type) {
	case iceberg.DateType: // a day expires when all of it has
		return predicate.Literal{Kind: predicate.Date, Text: at.UTC().Format(time.DateOnly)}, true
	case iceberg.TimestampType, iceberg.TimestampNsType:
		return predicate.Literal{Kind: predicate.Timestamp, Text: at.UTC().Format(time.DateTime)}, true
	case iceberg.TimestampTzType, iceberg.TimestampTzNsType:
		return predicate.Literal{Kind: predicate.TimestampTZ, Text: at.UTC().Format(time.DateTime)}, true
	}
	return predicate.Literal{}, false
}

func timePartitionColumn(t *lake.Table) (string, error) {
	schema, spec := t.Metadata.CurrentSchema(), t.Metadata.PartitionSpec()
	columns := map[string]bool{}
	for _, field := range spec.Fields() {
		source, _ := schema.FindTypeByID(field.SourceID())
		if _, isTime := timeLiteral(source, time.Time{}); isTime && field.Transform.PreservesOrder() {
			name, _ := schema.FindColumnName(field.SourceID())
			columns[strings.ToLower(name)] = true
		}
	}
	if len(columns) != 1 {
		return "", fmt.Errorf("the table is partitioned by %d date or timestamp columns, so name the one that gives a row's age in the property sastrugi.ttl.column", len(columns))
	}
	return slices.Collect(maps.Keys(columns))[0], nil
}

func (s *Service) applyTTL(ctx context.Context, t *lake.Table, req Request) (*TTL, error) {
	files, err := t.Files(ctx, t.Head(""))
	if err = errors.Join(err, t.Unsupported()); err != nil {
		return nil, err
	}
	// The limit moves in steps, or every run would write the files that straddle it again.
	step := time.Hour
	if req.TTL.Std() >= 7*day {
		step = day
	}
	plan, err := planTTL(t, files, req.TTLColumn, s.now().Add(-req.TTL.Std()).UTC().Truncate(step))
	if err != nil {
		return nil, err
	}
	// A file that is listed twice is left alone, and is no reason to keep the old rows of the others.
	var wholeTwice, mixedTwice error
	plan.whole, wholeTwice = rewrite.ListedOnce(files, plan.whole)
	plan.mixed, mixedTwice = rewrite.ListedOnce(files, plan.mixed)
	result := &TTL{Column: plan.column, Before: plan.before}
	for _, f := range plan.whole {
		result.add(f.FilePath(), f.FileSizeBytes())
	}
	if len(plan.whole) > 0 && !req.DryRun {
		change := lake.Change{Operation: table.OpDelete, Remove: plan.whole, Summary: plan.summary()}
		if _, err := t.Commit(ctx, change); err != nil {
			return nil, err
		}
	}
	err = errors.Join(s.trimAll(ctx, t, files, plan, req, result), wholeTwice, mixedTwice)
	if req.DryRun || len(result.Files)+len(result.Rewritten) == 0 {
		return result, err
	}
	return result, errors.Join(err, s.audit.Record(ctx, audit.Entry{Actor: req.Actor, Action: "ttl.apply", Table: t.Name.String(),
		Detail: map[string]any{"column": plan.column, "before": plan.before}, Files: slices.Concat(result.Files, result.Rewritten)}))
}

func (p ttlPlan) summary() map[string]string {
	return map[string]string{"sastrugi.ttl": p.column + " < " + p.before.Format(time.RFC3339)}
}

// trimAll writes each file that straddles the limit again, in a commit of its own.
func (s *Service) trimAll(ctx context.Context, t *lake.Table, files *lake.Files, plan ttlPlan, req Request, result *TTL) error {
	if len(plan.mixed) == 0 {
		return nil
	}
	session, err := duck.Open(ctx, s.options.Duck)
	if err != nil {
		return err
	}
	defer session.Close()
	for i := range plan.mixed {
		path := plan.mixed[i].FilePath()
		trimmed, err := trim(ctx, session, t, files, plan.mixed[i], plan, req.DryRun)
		if errors.Is(err, lake.ErrConflict) {
			// The first commit after an upgrade to version 3, ours too, gives every file its row ids.
			if t, files, err = refreshed(ctx, t, plan.mixed[i:]); err == nil {
				trimmed, err = trim(ctx, session, t, files, plan.mixed[i], plan, req.DryRun)
			}
		}
		if err != nil {
			return fmt.Errorf("remove the old rows of %s: %w", path, err)
		}
		if trimmed {
			result.Rewritten = append(result.Rewritten, path)
		}
	}
	return nil
}

// refreshed returns the newest version of a table and its files, and replaces each of pending by its entry there.
// It is a conflict if the schema has changed, or if one of them has left the table.
func refreshed(ctx context.Context, t *lake.Table, pending []lake.File) (*lake.Table, *lake.Files, error) {
	now, err := t.Refresh(ctx)
	if err != nil {
		return nil, nil, err
	}
	if now.Metadata.CurrentSchema().ID != t.Metadata.CurrentSchema().ID {
		return nil, nil, lake.ErrConflict
	}
	files, err := now.Files(ctx, now.Head(""))
	if err != nil {
		return nil, nil, err
	}
	live := make(map[string]lake.File, len(files.Data))
	for _, f := range files.Data {
		live[f.FilePath()] = f
	}
	for i, f := range pending {
		var found bool
		if pending[i], found = live[f.FilePath()]; !found {
			return nil, nil, fmt.Errorf("%w: %s has left the table", lake.ErrConflict, f.FilePath())
		}
	}
	return now, files, nil
}

// trim reports whether a file has live rows that are too old, and unless dryRun writes it again without them.
func trim(ctx context.Context, session *duck.Session, t *lake.Table, files *lake.Files, f lake.File, plan ttlPlan, dryRun bool) (bool, error) {
	data := []lake.File{f}
	_, path, _ := predicate.FindColumn(t.Metadata.CurrentSchema(), plan.column)
	live, err := rows.Read(ctx, session, t, files, data, rows.ReadOptions{Columns: path[:1]})
	if err != nil {
		return false, err
	}
	defer live.Close()
	var all, stay int64
	count := fmt.Sprintf("SELECT count(*), count(*) FILTER (%s) FROM (%s)", plan.stays.SQL(), live.SQL)
	if err := session.QueryRow(ctx, count).Scan(&all, &stay); err != nil {
		return false, err
	}
	if stay == all || dryRun {
		return stay < all, nil
	}
	group := rewrite.Group{Data: data, Keep: plan.stays.SQL(), Kept: stay, Summary: plan.summary()}
	_, err = rewrite.Executor{Session: session}.Run(ctx, t, files, group)
	return err == nil, err
}
