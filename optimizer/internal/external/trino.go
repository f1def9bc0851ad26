package external

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/trinodb/trino-go-client/trino"

	"github.com/sastrugi/sastrugi/internal/config"
	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/internal/sqlquote"
	"github.com/sastrugi/sastrugi/internal/trinodb"
	"github.com/sastrugi/sastrugi/lake"
)

// killTimeout bounds the attempt to stop a query.
const killTimeout = 30 * time.Second

// TrinoSelects reports whether Trino's optimize can be limited to the partitions of the files.
func TrinoSelects(t *lake.Table, data []lake.File) bool {
	return !slices.ContainsFunc(data, func(f lake.File) bool {
		_, exact := spansOf(t, f)
		return !exact || int(f.SpecID()) != t.Metadata.DefaultPartitionSpec()
	})
}

// TrinoOptimize is one run of ALTER TABLE EXECUTE optimize.
type TrinoOptimize struct {
	ID    string // a UUID, the same for every attempt
	Table *lake.Table
	// Data are files of the partitions to optimize; nil means the whole table. Trino picks the files itself.
	Data []lake.File
	// Trino rewrites the files that are smaller than Below or have deletes, into files of FileSize.
	Below, FileSize int64
}

// Run waits for the statement. If ctx ends first, the query is killed, and so is one that a dead daemon left running.
func (o TrinoOptimize) Run(ctx context.Context, cfg config.Trino) error {
	catalog := catalogName(cfg.Catalogs, o.Table)
	name := func(suffix string) string {
		return sqlquote.Name(catalog, o.Table.Name.Namespace, o.Table.Name.Table+suffix)
	}
	// A wrong catalog name must not send Trino to someone else's table.
	var found int
	db, err := o.connect(cfg, catalog, func(db *sql.DB) error {
		query := fmt.Sprintf("SELECT count(*) FROM %s WHERE snapshot_id = %d", name("$snapshots"), o.Table.Head("").SnapshotID)
		return db.QueryRowContext(ctx, query).Scan(&found)
	})
	if db == nil {
		return err
	}
	defer db.Close()
	if err == nil && found == 0 {
		err = fmt.Errorf("%w: Trino's table %s is another one; set optimizer.trino.catalogs", lake.ErrRefused, name(""))
	}
	if err == nil {
		err = o.kill(ctx, db)
	}
	if err == nil {
		_, err = db.ExecContext(ctx, fmt.Sprintf("%sALTER TABLE %s EXECUTE optimize(file_size_threshold => '%dB')%s", o.mark(), name(""), o.Below, o.where()))
	}
	if err != nil && ctx.Err() != nil {
		stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), killTimeout)
		defer cancel()
		err = errors.Join(context.Cause(ctx), o.kill(stopping, db))
	}
	if err != nil {
		return fmt.Errorf("optimize %s on Trino: %w", o.Table.Name, err)
	}
	return nil
}

// connect opens a session, and returns it with the error of a first query that only reads. The session asks for the
// file size, unless Trino refuses that: from release 482 it takes the size from the table's properties alone.
func (o TrinoOptimize) connect(cfg config.Trino, catalog string, read func(*sql.DB) error) (*sql.DB, error) {
	db, err := openTrino(cfg, fmt.Sprintf("%s.target_max_file_size:%dB", catalog, o.FileSize))
	if err != nil {
		return nil, err
	}
	err = read(db)
	if refusal, ok := errors.AsType[*trino.ErrTrino](err); !ok || refusal.ErrorName != "INVALID_SESSION_PROPERTY" {
		return db, err
	}
	db.Close()
	if db, err = openTrino(cfg, ""); err != nil {
		return nil, err
	}
	return db, read(db)
}

func (o TrinoOptimize) mark() string { return "/* sastrugi " + o.ID + " */ " }

func (o TrinoOptimize) where() string {
	var terms []string
	for _, f := range o.Data {
		spans, _ := spansOf(o.Table, f)
		if len(spans) == 0 {
			return ""
		}
		term := "(" + condition(spans, sqlquote.Name, trinoLiteral) + ")"
		if !slices.Contains(terms, term) {
			terms = append(terms, term)
		}
	}
	if len(terms) == 0 {
		return ""
	}
	return " WHERE " + strings.Join(terms, " OR ")
}

func trinoLiteral(t iceberg.Type, v predicate.Value) string {
	return predicate.LiteralOf(t, v).String()
}

// kill stops the running queries that carry the mark. The driver does not do so for a statement without rows.
func (o TrinoOptimize) kill(ctx context.Context, db *sql.DB) error {
	var ids sql.NullString
	err := db.QueryRowContext(ctx, "SELECT array_join(array_agg(query_id), ' ') FROM system.runtime.queries "+
		"WHERE state NOT IN ('FINISHED', 'FAILED') AND starts_with(query, "+sqlquote.String(o.mark())+")").Scan(&ids)
	for id := range strings.FieldsSeq(ids.String) {
		_, killErr := db.ExecContext(ctx, "CALL system.runtime.kill_query("+sqlquote.String(id)+", 'Stopped by Sastrugi')")
		err = cmp.Or(err, killErr)
	}
	return err
}

func openTrino(cfg config.Trino, sessionProperty string) (*sql.DB, error) {
	return trinodb.Open("optimizer.trino.url", cfg.URL.Reveal(), sessionProperty)
}
