package history

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
)

// maxDumpHead is the length of the longest start of a statement, up to its values, that is recognised.
const maxDumpHead = 16 << 10

var (
	dumpBanner  = regexp.MustCompile(`(?m)(?:^|\r)-- (MySQL dump|MariaDB dump|PostgreSQL database dump)`)
	insertHead  = regexp.MustCompile(`(?i)^\s*(?:insert|replace)\s+(?:ignore\s+)?into\s+([^\s(]+)\s*(?:\(([^)]*)\))?\s*values\s*`)
	copyHead    = regexp.MustCompile(`^COPY \S+ \(([^)]*)\) FROM stdin;[ \t]*\n`)
	createHead  = regexp.MustCompile(`(?s)^CREATE TABLE (?:IF NOT EXISTS )?([^\s(]+) \([ \t]*\n(.*?)\n\)`)
	strayInsert = regexp.MustCompile(`^\S*INSERT[\s\pZ]+INTO[\s\pZ].*VALUES`)
	columnStart = regexp.MustCompile("(?m)^\\s+(`[^`]+`|\"[^\"]+\"|[a-z_0-9]+) ")
)

// isDump tells the dump of a table of past queries from a script of past queries, which may have inserts too.
func (h *reader) isDump(start []byte) bool {
	if dumpBanner.Match(start[:min(len(start), 1000)]) {
		return true
	}
	m := insertHead.FindSubmatch(start)
	if m == nil {
		return false
	}
	columns := h.columnsNamed(strings.Split(string(m[2]), ","))
	return columns.has(sqlField) && columns.has(idField)
}

// dump reads what mysqldump and pg_dump write, and the inserts that database clients export.
type dump struct {
	*reader
	in   *bufio.Reader
	line int
	// backslashes says that a backslash escapes within a string, as in MySQL.
	backslashes bool
	tables      map[string][]string // the columns of each CREATE TABLE
	found       bool                // some table has a column of SQL
}

func (h *reader) readDump(in *bufio.Reader) error {
	start, _ := in.Peek(maxDumpHead)
	head := insertHead.Find(start)
	d := &dump{reader: h, in: in, line: 1, tables: map[string][]string{}}
	d.backslashes = bytes.Contains(head, []byte("`")) || head == nil && !bytes.Contains(start, []byte("-- PostgreSQL"))
	for {
		err := d.statement()
		switch {
		case errors.Is(err, io.EOF) && !d.found:
			return unreadable("no table of this dump has a column of SQL and any rows; %s", knownShapes)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
	}
}

// statement reads the rows of the statement that starts here, or else passes over one line.
func (d *dump) statement() error {
	start, _ := d.in.Peek(maxDumpHead)
	if m := insertHead.FindSubmatch(start); m != nil {
		header := d.tables[string(m[1])]
		if m[2] != nil {
			header = strings.Split(string(m[2]), ",")
		}
		d.pass(m[0])
		return d.inserted(header)
	}
	if m := copyHead.FindSubmatch(start); m != nil {
		header := strings.Split(string(m[1]), ",")
		d.pass(m[0])
		return d.copied(header)
	}
	if m := createHead.FindSubmatch(start); m != nil {
		var header []string
		for _, column := range columnStart.FindAllSubmatch(m[2], -1) {
			header = append(header, string(column[1]))
		}
		d.tables[string(m[1])] = header
	}
	line, err := d.nextLine()
	if err == nil && strayInsert.MatchString(line) {
		return d.emit(Record{Line: d.line - 1, Err: errors.New("it inserts rows in a form that is not understood")})
	}
	return err
}

// pass moves past text that was peeked at.
func (d *dump) pass(text []byte) {
	d.line += bytes.Count(text, []byte("\n"))
	_, _ = d.in.Discard(len(text)) // it is buffered
}

func (d *dump) nextLine() (string, error) {
	line, err := readLine(d.in, maxRowLength)
	d.line++
	return string(line), err
}

func (d *dump) emitValues(line int, values, header []string, c columns) error {
	if !c.has(sqlField) {
		return nil // another table of the same database
	}
	d.found = true
	if len(values) != len(header) {
		return d.emit(Record{Line: line, Err: fmt.Errorf("it has %d values, not %d", len(values), len(header))})
	}
	return d.emitRow(line, c.source, c.rowOf(values))
}

func (d *dump) copied(header []string) error {
	for c := d.columnsNamed(header); ; {
		line, err := d.nextLine()
		if errors.Is(err, io.EOF) {
			return unreadable("line %d: the dump ends within a COPY", d.line-1)
		} else if err != nil || strings.TrimSpace(line) == `\.` {
			return err
		}
		values := strings.Split(line, "\t")
		for i, v := range values {
			values[i] = unescapeCell(v)
		}
		if err := d.emitValues(d.line-1, values, header, c); err != nil {
			return err
		}
	}
}

// inserted reads the lists of values of one INSERT, up to its semicolon.
func (d *dump) inserted(header []string) error {
	for c := d.columnsNamed(header); ; {
		switch b, err := d.next(); {
		case errors.Is(err, io.EOF), b == ';':
			return err
		case err != nil:
			return unreadable("line %d: %w", d.line, err)
		case b == '(':
			line := d.line
			values, err := d.values()
			if err != nil {
				return unreadable("the row on line %d: %s", line, err.Error()) // not wrapped: it is no io.EOF to the caller
			}
			if err := d.emitValues(line, values, header, c); err != nil {
				return err
			}
		}
	}
}

func (d *dump) next() (byte, error) {
	b, err := d.in.ReadByte()
	if b == '\n' {
		d.line++
	}
	return b, err
}

// values reads one list, after its opening bracket. Of a value with a string in it, only the string is kept.
func (d *dump) values() (values []string, err error) {
	var bare, quoted []byte
	var inString, hasString bool
	for size := 0; size < maxRowLength; size++ {
		b, err := d.next()
		switch {
		case err != nil:
			return nil, fmt.Errorf("it is not closed: %w", err)
		case inString && b == '\\' && d.backslashes:
			escaped, _ := d.next() // an error comes again
			quoted = append(quoted, unescape(string([]byte{b, escaped}), '\'')...)
		case b == '\'':
			if !inString && hasString { // a doubled quote
				quoted = append(quoted, b)
			}
			inString, hasString = !inString, true
		case inString:
			quoted = append(quoted, b)
		case b == ',' || b == ')':
			if !hasString {
				quoted = bare
			}
			values, bare, quoted, hasString = append(values, string(quoted)), nil, nil, false
			if b == ')' {
				return values, nil
			}
		default:
			bare = append(bare, b)
		}
	}
	return nil, fmt.Errorf("it is longer than %d MiB", maxRowLength>>20)
}

var cellEscapes = strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\r`, "\r", `\t`, "\t", `\0`, "\x00")

// unescapeCell reads a cell as the clients of MySQL and PostgreSQL print it between tabs.
func unescapeCell(text string) string { return cellEscapes.Replace(text) }

// readLine returns a line without its end, or io.EOF. Its other errors blame the file.
func readLine(in *bufio.Reader, limit int) (line []byte, err error) {
	for {
		part, err := in.ReadSlice('\n')
		line = append(line, part...)
		switch {
		case len(line) > limit:
			return nil, unreadable("a line is longer than %d MiB", limit>>20)
		case errors.Is(err, bufio.ErrBufferFull):
		case err == nil, errors.Is(err, io.EOF) && len(line) > 0:
			return bytes.TrimRight(line, "\r\n"), nil
		case errors.Is(err, io.EOF):
			return nil, err
		default:
			return nil, unreadable("%w", err)
		}
	}
}
