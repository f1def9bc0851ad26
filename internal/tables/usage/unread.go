package usage

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/sastrugi/sastrugi/internal/state"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake"
)

// Unread is what no logged query of a period has read.
type Unread struct {
	Coverage Coverage `json:"coverage"`
	Currency string   `json:"currency,omitempty"`
	Tables   []Idle   `json:"tables" doc:"Largest first."`
	Columns  []Idle   `json:"columns" doc:"Of the tables that were read; largest first."`
	Problems []string `json:"problems,omitempty" doc:"The catalogs and tables that could not be looked at."`
}

// Idle is a table, or a top-level column of one.
type Idle struct {
	Table        string    `json:"table"`
	Column       string    `json:"column,omitempty"`
	Bytes        *int64    `json:"bytes" doc:"In the current snapshot. Null if its writers recorded no size."`
	CostPerMonth *float64  `json:"cost_per_month" doc:"Of storing it."`
	ChangedAt    time.Time `json:"changed_at" doc:"When the table last changed."`
}

// use is the columns of a table that queries named.
type use struct {
	table   string
	columns []string
	// vague says that some query may have read any column: it was not understood, or had a star on an unknown schema.
	vague bool
}

// Unread compares the lake's tables with the log. It reads the manifests of each table that has an unread column.
func (s *Service) Unread(ctx context.Context, period time.Duration) (u Unread, err error) {
	u = Unread{Currency: s.Prices.Currency, Tables: []Idle{}, Columns: []Idle{}}
	uses := map[string]use{}
	// Only the view of the log is needed, so the selection is one that leaves few facts to gather.
	err = s.study(ctx, Selection{Period: period, Engine: None}, func(st *study) error {
		list, err := st.uses(ctx)
		if err != nil {
			return err
		}
		for _, used := range list {
			uses[used.table] = used
		}
		u.Coverage, err = st.coverage(ctx)
		return err
	})
	if err != nil {
		return u, err
	}
	listed, err := s.Lake.Tables(ctx)
	if err != nil {
		u.Problems = strings.Split(err.Error(), "\n")
	}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(concurrentLoads)
	for _, l := range listed {
		used, wasRead := uses[strings.ToLower(l.Name.String())]
		if s.Lake.IsOwn(l.Name) || used.vague {
			continue
		}
		group.Go(func() error {
			idle, err := s.idleIn(ctx, l.Name, used, wasRead)
			mu.Lock()
			defer mu.Unlock()
			switch {
			case errors.Is(err, lake.ErrNotFound): // it was dropped meanwhile
			case err != nil:
				u.Problems = append(u.Problems, err.Error())
			case wasRead:
				u.Columns = append(u.Columns, idle...)
			default:
				u.Tables = append(u.Tables, idle...)
			}
			return ctx.Err()
		})
	}
	err = group.Wait()
	slices.SortFunc(u.Tables, compareIdle)
	slices.SortFunc(u.Columns, compareIdle)
	slices.Sort(u.Problems)
	return u, err
}

func compareIdle(a, b Idle) int {
	return cmp.Or(cmp.Compare(valueOf(b.Bytes), valueOf(a.Bytes)), cmp.Compare(a.Table, b.Table), cmp.Compare(a.Column, b.Column))
}

// valueOf takes an unknown figure for zero.
func valueOf[T int64 | float64](figure *T) T {
	if figure == nil {
		return 0
	}
	return *figure
}

// uses names tables in lower case, as Trino does whatever their catalog calls them.
// A scan without columns is a count(*), unless nothing shows that.
func (st *study) uses(ctx context.Context) ([]use, error) {
	return all(ctx, st, `SELECT name, to_json(list_distinct(flatten(list(columns))))::VARCHAR, bool_or(vague) FROM (
		SELECT DISTINCT lower(table_name) AS name, list_concat(coalesce(columns_read, []), coalesce(filter_columns, [])) AS columns,
			coalesce(analysis = 'none' OR columns_read IS NULL AND aggregates IS NULL AND analysis <> 'plan', false) AS vague
		FROM log WHERE by_table <> '') GROUP BY name`,
		func(from *sql.Rows, u *use) error { return from.Scan(&u.table, state.JSON(&u.columns), &u.vague) })
}

// idleIn returns the table itself if it was not read, and otherwise its unread columns.
func (s *Service) idleIn(ctx context.Context, name lake.Name, used use, wasRead bool) ([]Idle, error) {
	t, err := s.Lake.Load(ctx, name)
	if err != nil || t.IsOwned() || t.Property(lake.ReplicaProperty) != "" { // a replica is meant to lie unread
		return nil, err
	}
	idle := func(column string, bytes *int64) Idle {
		item := Idle{Table: name.String(), Column: column, Bytes: bytes, ChangedAt: time.UnixMilli(t.Metadata.LastUpdatedMillis()).UTC()}
		if bytes != nil && s.Prices.StoragePerGiBMonth > 0 {
			item.CostPerMonth = new(float64(*bytes) / units.GiB * s.Prices.StoragePerGiBMonth)
		}
		return item
	}
	schema := t.Metadata.CurrentSchema()
	read := topLevel(schema, used.columns)
	switch {
	case !wasRead && t.Head("") == nil:
		return []Idle{idle("", new(int64))}, nil
	case !wasRead:
		return []Idle{idle("", summaryBytes(t.Head(""), "total-files-size"))}, nil
	case len(read) == schema.NumFields():
		return nil, nil
	}
	sizes, err := columnSizes(ctx, t)
	var columns []Idle
	for _, f := range schema.Fields() {
		if !read[f.ID] {
			columns = append(columns, idle(f.Name, sizeOf(f, sizes)))
		}
	}
	return columns, err
}

// columnSizes adds up the sizes that the manifests give for each field id.
func columnSizes(ctx context.Context, t *lake.Table) (map[int]int64, error) {
	manifests, err := t.Manifests(ctx, t.Head(""))
	if err != nil {
		return nil, err
	}
	sizes := map[int]int64{}
	err = t.EachManifest(ctx, manifests, func(_ int, entries []lake.Entry) {
		for _, e := range entries {
			if e.Live() && e.ContentType() == iceberg.EntryContentData {
				for id, size := range e.ColumnSizes() {
					sizes[id] += size
				}
			}
		}
	})
	return sizes, err
}

// sizeOf returns the size of a field with all that is nested in it, or nil if none is recorded.
func sizeOf(f iceberg.NestedField, sizes map[int]int64) (total *int64) {
	if size, ok := sizes[f.ID]; ok {
		return &size
	}
	if nested, ok := f.Type.(iceberg.NestedType); ok {
		for _, child := range nested.Fields() {
			if size := sizeOf(child, sizes); size != nil {
				total = new(valueOf(total) + *size)
			}
		}
	}
	return total
}
