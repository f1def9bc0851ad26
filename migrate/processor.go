package migrate

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sastrugi/sastrugi/internal/config"
	"github.com/sastrugi/sastrugi/internal/forbidden"
	"github.com/sastrugi/sastrugi/internal/queue"
	"github.com/sastrugi/sastrugi/internal/state"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/catalogs/hive"
	"github.com/sastrugi/sastrugi/migrate/internal/hivefile"
)

// Settings are what a request may choose for its tables.
type Settings struct {
	Notice     *units.Duration `json:"notice,omitempty" doc:"How long to wait after telling the owner and users. By default migration.notice."`
	Probation  *units.Duration `json:"probation,omitempty" doc:"How long the Hive table is kept in step. By default migration.probation."`
	Columns    string          `json:"columns,omitempty" enum:"name,position" doc:"How the columns of Parquet and ORC files are matched. Needed only where engines would differ."`
	Subfolders string          `json:"subfolders,omitempty" enum:"include,ignore" doc:"Whether files in a partition's subfolders count. Needed only if there are any."`
	Location   string          `json:"location,omitempty" doc:"The Iceberg table's folder, for a single table. By default its catalog chooses."`
}

func (s Settings) check() error {
	err := errors.Join(config.OneOf("columns", cmp.Or(s.Columns, "name"), "name", "position"), config.OneOf("subfolders", cmp.Or(s.Subfolders, "include"), "include", "ignore"))
	if s.Location != "" && !strings.Contains(s.Location, ":/") {
		err = fmt.Errorf("%q is not a location; write s3://bucket/path or file:///path", s.Location)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return nil
}

// Request asks for one table to be migrated.
type Request struct {
	Source lake.Name `json:"source" doc:"The Hive table."`
	Target lake.Name `json:"target,omitzero" required:"false" doc:"The Iceberg table. By default it takes the Hive table's name, and that gets the suffix _hive."`
	Settings
}

// ScopeRequest asks for the Hive tables of some scopes to be migrated.
type ScopeRequest struct {
	Catalog       string   `json:"catalog" doc:"A catalog of type hive."`
	Include       []string `json:"include" minItems:"1" doc:"Scopes."`
	Exclude       []string `json:"exclude,omitempty" doc:"Scopes to leave out."`
	TargetCatalog string   `json:"target_catalog,omitempty" doc:"Where the Iceberg tables go, under the same names. By default they take the Hive tables' places."`
	Settings
}

// Selection is what the processor made of a scope.
type Selection struct {
	Count   int         `json:"count" doc:"Tables that are scheduled."`
	Tables  []lake.Name `json:"tables" doc:"The first 1000 of them."`
	Refused int         `json:"refused"`
	Reasons []string    `json:"reasons" doc:"For the first 1000 that were refused."`
}

const listed = 1000

// draft returns the record of a migration that could be scheduled, or says why the table's entry or names rule it out.
func (s *Service) draft(ctx context.Context, metastore Metastore, t hive.Table, target lake.Name, settings Settings) (*Migration, error) {
	if reason := hivefile.Obstacle(t); reason != "" {
		return nil, hivefile.Refuse("%s cannot be migrated: %s", t.Name, reason)
	}
	if to := t.Parameters[successorParameter]; to != "" {
		return nil, hivefile.Refuse("%s has already been migrated, to %s, as its parameter %s says", t.Name, to, successorParameter)
	}
	settings.Notice, settings.Probation = cmp.Or(settings.Notice, &s.options.Notice), cmp.Or(settings.Probation, &s.options.Probation)
	m := &Migration{
		Source: t.Name, Target: cmp.Or(target, t.Name), HiveName: t.Name, Status: Scheduled, Settings: settings,
		Format: t.Format(), Owner: t.Owner, StartsAt: time.Now().UTC().Add(settings.Notice.Std()),
		progress: progress{Token: strings.ToLower(rand.Text()[:10])},
	}
	if m.Target.Catalog == t.Name.Catalog { // the metastore ignores case
		m.Target.Namespace, m.Target.Table = strings.ToLower(m.Target.Namespace), strings.ToLower(m.Target.Table)
	}
	m.Staging = m.Target
	m.Staging.Table += "_iceberg_" + m.progress.Token[:6]
	wanted := m.Target
	if m.Target == m.Source {
		m.HiveName.Table += "_hive"
		wanted = m.HiveName
	}
	if open, err := s.migrations(ctx, s.db, `(source_name = ? OR target_name = ?) AND due_at <> 0`, m.Source.String(), m.Target.String()); err != nil {
		return nil, err
	} else if len(open) > 0 {
		return nil, fmt.Errorf("a migration of %s to %s %w, and is %s", open[0].Source, open[0].Target, lake.ErrExists, open[0].Status)
	}
	return m, s.checkFree(ctx, metastore, t.Name, wanted)
}

func (s *Service) checkFree(ctx context.Context, metastore Metastore, source, name lake.Name) error {
	if _, err := s.lake.Catalog(name.Catalog); err != nil {
		return err
	}
	_, err := s.lake.Load(ctx, name)
	if errors.Is(err, lake.ErrNotFound) && name.Catalog == source.Catalog {
		_, err = metastore.HiveTable(ctx, name)
	}
	if err == nil {
		return fmt.Errorf("the migration of %s needs the name %s, which %w", source, name, lake.ErrExists)
	} else if errors.Is(err, lake.ErrNotFound) {
		return nil
	}
	return err
}

// prepare returns the work on a request's table, with its draft.
func (s *Service) prepare(ctx context.Context, r Request) (*work, error) {
	metastore, catalog, err := s.metastore(r.Source.Catalog)
	if err = cmp.Or(err, r.check()); err != nil {
		return nil, err
	}
	t, err := metastore.HiveTable(ctx, r.Source)
	if err != nil {
		return nil, err
	}
	w := &work{Service: s, metastore: metastore, store: catalog.Store()}
	if w.m, err = s.draft(ctx, metastore, t, r.Target, r.Settings); err != nil {
		return nil, err
	}
	if err := w.describe(ctx, t); err != nil {
		return nil, fmt.Errorf("%s cannot be migrated: %w", t.Name, err)
	}
	users, err := s.downstream(ctx, t.Name.Catalog)
	w.m.Users = users[t.Name]
	return w, err
}

// Start schedules one table.
func (s *Service) Start(ctx context.Context, r Request, actor string) (*Migration, error) {
	w, err := s.prepare(ctx, r)
	if err != nil {
		return nil, err
	}
	return s.schedule(ctx, w.m, queue.Spec{Actor: actor})
}

func (s *Service) schedule(ctx context.Context, m *Migration, spec queue.Spec) (*Migration, error) {
	err := s.db.Tx(ctx, func(tx *state.Tx) error {
		err := tx.QueryRow(ctx, `INSERT INTO hive_migrations (source_name, target_name, hive_name, status, due_at, body, progress)
			VALUES (?, ?, ?, ?, ?, '', ?) RETURNING id`, m.Source.String(), m.Target.String(), m.HiveName.String(), string(m.Status), s.dueAt(m), state.JSON(m.progress)).Scan(&m.ID)
		if err != nil {
			return err
		}
		if err := s.enqueue(ctx, tx, m, spec); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, `UPDATE hive_migrations SET body = ? WHERE id = ?`, state.JSON(m), m.ID); err != nil {
			return err
		}
		return s.announce(ctx, tx, m, spec.Actor)
	})
	if state.IsDuplicate(err) {
		err = fmt.Errorf("a migration of %s %w", m.Source, lake.ErrExists)
	}
	return m, err
}

// StartScope queues the processor. Unless there is a period of notice, its job ends when every table's has.
func (s *Service) StartScope(ctx context.Context, r ScopeRequest, actor string) (*queue.Job, error) {
	if err := s.checkScope(ctx, r); err != nil {
		return nil, err
	}
	return s.queue.Enqueue(ctx, queue.Spec{Kind: processKind, Actor: actor, Args: r})
}

func (s *Service) checkScope(ctx context.Context, r ScopeRequest) error {
	if len(r.Include) == 0 || r.Location != "" {
		return fmt.Errorf("%w: name at least one scope, and no location", ErrInvalid)
	}
	_, _, noMetastore := s.metastore(r.Catalog)
	_, noTarget := s.lake.Catalog(cmp.Or(r.TargetCatalog, r.Catalog))
	_, noScope := s.scopes.Filter(ctx, r.Include, r.Exclude)
	return cmp.Or(r.check(), noMetastore, noTarget, noScope)
}

// PlanScope says which tables the processor would schedule, going by the metastore alone.
func (s *Service) PlanScope(ctx context.Context, r ScopeRequest) (Selection, error) {
	return s.eachDraft(ctx, r, func(*Migration) error { return nil })
}

func (s *Service) process(ctx context.Context, job *queue.Job) (any, error) {
	var r ScopeRequest
	if err := job.Decode(&r); err != nil {
		return nil, err
	}
	users, err := s.downstream(ctx, r.Catalog)
	if err != nil {
		return nil, err
	}
	return s.eachDraft(ctx, r, func(m *Migration) error {
		spec := queue.Spec{Actor: job.Actor}
		if m.Users = users[m.Source]; *m.Notice == 0 {
			spec.Parent = job.ID
		}
		job.Progress(0, 0, "scheduling "+m.Source.String())
		_, err := s.schedule(ctx, m, spec)
		return err
	})
}

// eachDraft hands over a migration for each table of the scopes that can have one and has none yet.
func (s *Service) eachDraft(ctx context.Context, r ScopeRequest, take func(*Migration) error) (Selection, error) {
	found := Selection{Tables: []lake.Name{}, Reasons: []string{}}
	if err := s.checkScope(ctx, r); err != nil {
		return found, err
	}
	metastore, catalog, noMetastore := s.metastore(r.Catalog)
	filter, noScope := s.scopes.Filter(ctx, r.Include, r.Exclude)
	if err := cmp.Or(noMetastore, noScope); err != nil {
		return found, err
	}
	namespaces, err := catalog.Namespaces(ctx)
	if err != nil {
		return found, err
	}
	for _, namespace := range slices.DeleteFunc(namespaces, func(n string) bool { return !filter.Reaches(r.Catalog, n) }) {
		tables, err := metastore.HiveTables(ctx, namespace)
		if forbidden.Is(err) {
			skipped := &forbidden.Error{Name: r.Catalog + "." + namespace, Err: err}
			found.Reasons = append(found.Reasons, skipped.Error())
			continue
		}
		if err != nil {
			return found, err
		}
		for _, t := range tables {
			if !filter.Match(t.Name) || t.Parameters[successorParameter] != "" {
				continue
			}
			target := t.Name
			target.Catalog = cmp.Or(r.TargetCatalog, r.Catalog)
			m, err := s.draft(ctx, metastore, t, target, r.Settings)
			if err == nil {
				err = take(m)
			}
			if err := found.add(t.Name, err); err != nil {
				return found, err
			}
		}
	}
	return found, nil
}

// add counts a table, and passes on an error that is not about that table alone.
func (s *Selection) add(table lake.Name, err error) error {
	switch {
	case err == nil:
		if s.Count++; s.Count <= listed {
			s.Tables = append(s.Tables, table)
		}
	case errors.Is(err, lake.ErrUnsupported), errors.Is(err, lake.ErrExists):
		if s.Refused++; s.Refused <= listed {
			s.Reasons = append(s.Reasons, err.Error())
		}
	default:
		return err
	}
	return nil
}
