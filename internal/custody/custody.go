// Package custody answers the question "may Sastrugi do this to that table?", from the table's metadata alone.
//
// Each ground for leaving a table alone has one test here, and each act names the grounds that stop it.
// Lake.Permit asks about every change, so no worker can forget to. A worker asks first only to skip a table early.
package custody

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sastrugi/sastrugi/internal/metafile"
)

// The properties that mark tables which one worker alone writes.
const (
	ReplicaProperty = "sastrugi.replica-of"
	RollupProperty  = "sastrugi.rollup-of"
)

// RehearsalPrefix starts the name of each scratch table that a rehearsal makes.
const RehearsalPrefix = "sastrugi_rehearsal_"

// The errors that an Objection wraps. Package lake exports them.
var (
	ErrRefused     = errors.New("commit refused")
	ErrUnsupported = errors.New("unsupported feature")
)

// Ground is a kind of reason to leave a table alone. Grounds combine with |.
type Ground uint

// The grounds.
const (
	Encrypted Ground = 1 << iota
	Foreign          // another table format has the same files, and its converter writes the Iceberg metadata
	Misplaced        // new files would go to this machine's disk
	Replica
	Rollup
	Own     // Sastrugi keeps the table for itself
	Feature // a rewrite would lose something
)

// Objection is why a table is left alone. Its Reason is a clause that can stand in a status or after a colon.
type Objection struct {
	Ground Ground
	Reason string
}

func (o *Objection) Error() string {
	if errors.Is(o, ErrUnsupported) {
		return ErrUnsupported.Error() + ": " + o.Reason
	}
	return o.Reason
}

func (o *Objection) Unwrap() error {
	if o.Ground&(Encrypted|Foreign|Misplaced|Feature) != 0 {
		return ErrUnsupported
	}
	return ErrRefused
}

// ToCopy returns the objection to replicating a table, or nil.
func ToCopy(meta table.Metadata) *Objection { return first(meta, Encrypted) }

// ToChange returns the objection to any commit to a table, to dropping it, and to erasing its files, or nil.
func ToChange(ctx context.Context, meta table.Metadata) *Objection {
	switch ctx.Value(roleKey{}) {
	case reader:
		return nil
	case replicator:
		return first(meta, Encrypted|Foreign|Misplaced)
	}
	return first(meta, Encrypted|Foreign|Misplaced|Replica)
}

// ToRewrite returns the objection to writing a table's files again, whoever does it, or nil.
func ToRewrite(meta table.Metadata) *Objection {
	return first(meta, Encrypted|Foreign|Misplaced|Feature)
}

// ToOptimize returns the objection to a rewrite that a person asks for, or nil.
func ToOptimize(meta table.Metadata) *Objection {
	return first(meta, Encrypted|Foreign|Misplaced|Feature|Replica|Rollup)
}

// ToTune returns the objection to advising on a table, or optimizing it by a policy, or nil.
// Own says that the table is one of those that Sastrugi keeps for itself.
func ToTune(meta table.Metadata, own bool) *Objection {
	if own {
		return &Objection{Own, "Sastrugi keeps this table itself"}
	}
	return ToOptimize(meta)
}

func first(meta table.Metadata, grounds Ground) *Objection {
	for _, test := range tests {
		if grounds&test.ground == 0 {
			continue
		}
		if reason := test.reason(meta); reason != "" {
			return &Objection{test.ground, reason}
		}
	}
	return nil
}

var tests = []struct {
	ground Ground
	reason func(table.Metadata) string
}{{Encrypted, encrypted}, {Replica, replica}, {Foreign, foreign}, {Misplaced, misplaced}, {Rollup, rollup}, {Feature, feature}}

func encrypted(meta table.Metadata) string {
	if metafile.Encrypted(meta) {
		return "the table uses table encryption, whose keys Sastrugi cannot use"
	}
	return ""
}

func replica(meta table.Metadata) string {
	if source := meta.Properties()[ReplicaProperty]; source != "" {
		return fmt.Sprintf("the table is a replica of %s; change its source, or promote it first", source)
	}
	return ""
}

// converters are the programs that keep Iceberg metadata over another format's files, with the property that each sets.
var converters = []struct{ property, name, format string }{
	{"delta-version", "Delta UniForm", "Delta"},
	{"XTABLE_METADATA", "XTable", "Delta or Hudi"},
}

// MarksForeign reports whether a property is one by which a converter marks its tables.
func MarksForeign(property string) bool {
	for _, c := range converters {
		if c.property == property {
			return true
		}
	}
	return false
}

// IsForeign reports whether another table format may need files in the table's folders that the table does not list.
func IsForeign(meta table.Metadata) bool { return foreign(meta) != "" }

func foreign(meta table.Metadata) string {
	properties := meta.Properties()
	if properties[ReplicaProperty] != "" { // it has its source's properties, but files of its own
		return ""
	}
	for _, c := range converters {
		if _, marked := properties[c.property]; marked {
			return fmt.Sprintf("%s maintains the table (it has the property %s), and its files may be live in %s",
				c.name, c.property, c.format)
		}
	}
	return ""
}

var (
	folderProperties = []string{"write.data.path", "write.metadata.path", "write.object-storage.path", "write.folder-storage.path"}
	hasScheme        = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*:/`)
)

// misplaced finds a folder that an engine resolves against its default file system, which we do not know.
func misplaced(meta table.Metadata) string {
	isLocal := !hasScheme.MatchString(meta.Location()) || strings.HasPrefix(strings.ToLower(meta.Location()), "file:")
	properties := meta.Properties()
	for _, property := range folderProperties {
		folder := properties[property]
		if folder == "" || hasScheme.MatchString(folder) || isLocal && strings.HasPrefix(folder, "/") {
			continue
		}
		return fmt.Sprintf("the table's property %s is %q, which has no scheme; set it to a whole location", property, folder)
	}
	return ""
}

func rollup(meta table.Metadata) string {
	if meta.Properties()[RollupProperty] != "" {
		return "the table is a rollup, which its own refresh keeps compact"
	}
	return ""
}

func feature(meta table.Metadata) string {
	// Trino keeps a materialized view's freshness in the summary of the newest snapshot, which ours would replace.
	if s := meta.CurrentSnapshot(); s != nil && s.Summary != nil {
		if _, ok := s.Summary.Properties["dependsOnTables"]; ok {
			return "the table is the storage table of a materialized view"
		}
	}
	spec := meta.PartitionSpec()
	for _, field := range spec.Fields() {
		if _, unknown := field.Transform.(iceberg.UnknownTransform); unknown || len(field.SourceIDs) > 1 {
			return fmt.Sprintf("the table has the partition transform %s", field.Transform)
		}
	}
	return ""
}

type (
	roleKey struct{}
	role    int
)

const (
	replicator role = iota
	reader
)

// AsReplicator returns a context under which a replica may be changed.
func AsReplicator(ctx context.Context) context.Context {
	return context.WithValue(ctx, roleKey{}, replicator)
}

// AsReader returns a context for asking Lake.Permit only about pauses and leases, on a table that is merely being read.
// Nothing may be committed under it.
func AsReader(ctx context.Context) context.Context { return context.WithValue(ctx, roleKey{}, reader) }
