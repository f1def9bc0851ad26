package history

import (
	"context"
	"database/sql"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/trinodb/trino-go-client/trino"

	"github.com/sastrugi/sastrugi/internal/sqlquote"
	"github.com/sastrugi/sastrugi/internal/trinodb"
)

// OwnSource is the source that Sastrugi's own queries carry.
const OwnSource = "sastrugi"

// Trino says where in a running Trino to find past queries.
type Trino struct {
	// URL is a data source name of trino-go-client, such as https://user@trino.example.com:8443.
	URL      string
	Password string // used if the URL has none
	// From is a table, or a SELECT. It is system.runtime.queries if empty.
	From      string
	SQLColumn string
	// Since, if not zero, leaves out older queries.
	Since time.Time
	// Notes, if set, is told when the queries must go without their bytes.
	Notes io.Writer
}

// Export writes the queries to w as CSV that Read understands. It runs only SELECTs,
// and for system.runtime.queries also asks the coordinator for its own list.
func (t Trino) Export(ctx context.Context, w io.Writer) error {
	cfg, err := t.config()
	if err != nil {
		return err
	}
	db, err := trinodb.OpenToRead(*cfg)
	if err != nil {
		return err
	}
	defer db.Close()
	query, err := t.selectHistory(ctx, db)
	if err != nil {
		return fmt.Errorf("read the history in Trino: %w", err)
	}
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return fmt.Errorf("read the history in Trino: %w", err)
	}
	defer rows.Close()
	var more map[string]row
	if t.From == "" { // after the SELECT, so that a query that had ended there has its last figures
		if more, err = remembered(ctx, cfg); err != nil && t.Notes != nil {
			fmt.Fprintf(t.Notes, "The queries have no bytes, CPU time or session, since the coordinator did not list them: %v\n", err)
		}
	}
	return writeCSV(w, rows, more)
}

func (t Trino) config() (*trino.Config, error) {
	u, err := url.Parse(t.URL)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" { // the parser's message would show a password
		return nil, errors.New("want a Trino URL like https://USER@HOST:PORT")
	}
	if u.User == nil {
		u.User = url.User(OwnSource)
	}
	if _, has := u.User.Password(); !has && t.Password != "" {
		u.User = url.UserPassword(u.User.Username(), t.Password)
	}
	cfg, err := trino.ParseDSN(u.String())
	if err != nil {
		return nil, err
	}
	cfg.Source, cfg.TimeZone = OwnSource, "UTC"
	if cfg.RequestRetryTimeout == nil {
		cfg.RequestRetryTimeout = new(15 * time.Second)
	}
	return cfg, nil
}

// selectHistory returns a query of only the columns that are understood, as text.
func (t Trino) selectHistory(ctx context.Context, db *sql.DB) (string, error) {
	from := strings.TrimRight(t.From, "; \n")
	if from == "" {
		from = "system.runtime.queries"
	} else if startsStatement(from) {
		from = "(" + from + "\n)"
	}
	probe, err := db.QueryContext(ctx, "SELECT * FROM "+from+" LIMIT 0")
	if err != nil {
		return "", err
	}
	defer probe.Close()
	types, err := probe.ColumnTypes()
	if err != nil {
		return "", err
	}
	names := make([]string, len(types))
	for i, c := range types {
		names[i] = c.Name()
	}
	h := reader{Options: Options{SQLColumn: t.SQLColumn}}
	columns := h.columnsNamed(names).at
	if _, ok := columns[sqlField]; !ok {
		return "", fmt.Errorf("none of the columns %s is known to hold SQL; name it with --sql-column", strings.Join(names, ", "))
	}
	var list []string
	for _, f := range slices.Sorted(maps.Keys(columns)) {
		name := names[columns[f]] // which shows Read whose table it is
		if f == sqlField && t.SQLColumn != "" {
			name = string(sqlField)
		}
		list = append(list, asText(types[columns[f]])+" AS "+sqlquote.Ident(name))
	}
	where, err := t.recent(types, columns)
	return "SELECT " + strings.Join(list, ", ") + " FROM " + from + where, err
}

func asText(c *sql.ColumnType) string {
	if name := c.DatabaseTypeName(); name == "JSON" || strings.HasPrefix(name, "ARRAY") {
		return "json_format(CAST(" + sqlquote.Ident(c.Name()) + " AS json))"
	}
	return "CAST(" + sqlquote.Ident(c.Name()) + " AS varchar)"
}

func (t Trino) recent(types []*sql.ColumnType, columns map[field]int) (string, error) {
	if t.Since.IsZero() {
		return "", nil
	}
	since := t.Since.UTC()
	if i, ok := columns[timeField]; ok && strings.HasPrefix(types[i].DatabaseTypeName(), "TIMESTAMP") {
		return " WHERE " + sqlquote.Ident(types[i].Name()) + " >= TIMESTAMP '" + since.Format(time.DateTime) + "'", nil
	}
	if i, ok := columns[idField]; ok {
		return " WHERE " + sqlquote.Ident(types[i].Name()) + " >= '" + since.Format("20060102_150405") + "'", nil
	}
	return "", errors.New("--since needs a timestamp column or query_id; give --from a SELECT with its own WHERE")
}

// writeCSV adds to each row what more has for its id, in the columns that the rows lack.
func writeCSV(w io.Writer, rows *sql.Rows, more map[string]row) error {
	header, err := rows.Columns()
	if err != nil {
		return err
	}
	values, targets := make([]sql.NullString, len(header)), make([]any, len(header))
	for i := range values {
		targets[i] = &values[i]
	}
	selected := new(reader).columnsNamed(header)
	var added []field
	if more != nil {
		added = slices.DeleteFunc(slices.Clone(rememberedFields), selected.has)
	}
	cells := slices.Clone(header)
	for _, f := range added {
		cells = append(cells, string(f))
	}
	out := csv.NewWriter(w)
	for err = out.Write(cells); err == nil && rows.Next(); err = out.Write(cells) {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		for i, v := range values {
			cells[i] = v.String
		}
		for i, f := range added {
			cells[len(values)+i] = more[cells[selected.at[idField]]][f]
		}
	}
	out.Flush()
	return errors.Join(rows.Err(), out.Error())
}
