package replicate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/sastrugi/sastrugi/internal/proof"
	"github.com/sastrugi/sastrugi/lake"
)

// Depth is how far a check goes. Each depth includes those before it.
type Depth string

// The depths of a check.
const (
	DepthMetadata Depth = "metadata" // snapshots, refs, manifest entries, and that each file is there at its recorded size
	DepthFiles    Depth = "files"    // the checksum of every file
	DepthRows     Depth = "rows"     // a digest of the current snapshot's live rows
)

// Verdict is the answer of a check.
type Verdict string

// The verdicts.
const (
	Consistent   Verdict = "consistent"
	Inconsistent Verdict = "inconsistent"
	Failed       Verdict = "failed" // the check could not be finished, and had found no difference
)

// maxDifferences bounds those that a report lists.
const maxDifferences = 100

// CheckRequest asks whether a replica matches its source.
type CheckRequest struct {
	Source lake.Name `json:"source"`
	Target lake.Name `json:"target"`
	Depth  Depth     `json:"depth,omitempty" enum:"metadata,files,rows" doc:"files if left out."`

	Progress func(done, total int64) `json:"-"`
}

// Report is the result of a check.
type Report struct {
	CheckRequest
	Verdict     Verdict  `json:"verdict" enum:"consistent,inconsistent,failed"`
	Differences []string `json:"differences,omitempty" doc:"The first 100."`
	Count       int      `json:"difference_count"`
	Error       string   `json:"error,omitempty"`
	Snapshots   int      `json:"snapshots" doc:"Snapshots compared."`
	Files       int      `json:"files" doc:"Files looked at."`
	Rows        int64    `json:"rows,omitempty" doc:"Rows compared."`
}

// Check compares a replica with its source, and changes nothing. A replica that is behind is inconsistent.
func (s *Service) Check(ctx context.Context, r CheckRequest) Report {
	r.Depth = cmp.Or(r.Depth, DepthFiles)
	c := &checker{Service: s, report: Report{CheckRequest: r, Verdict: Consistent}, files: map[string]pair{}}
	if err := c.run(ctx); err != nil {
		c.report.Verdict, c.report.Error = Failed, err.Error()
	}
	if c.report.Count > 0 {
		c.report.Verdict = Inconsistent
		slices.Sort(c.report.Differences)
	}
	return c.report
}

type checker struct {
	*Service
	blueprint
	files map[string]pair // by path at the target

	mu     sync.Mutex
	report Report
}

// pair is a file of the replica, and what it should be.
type pair struct {
	size   int64  // as the replica's metadata records it; 0 if it does not
	source string // the file that it is a plain copy of, if any
}

func (c *checker) differ(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.report.Count++; c.report.Count <= maxDifferences {
		c.report.Differences = append(c.report.Differences, fmt.Sprintf(format, args...))
	}
}

func (c *checker) run(ctx context.Context) error {
	r := c.report.CheckRequest
	source, err := c.loadSource(ctx, Request{Source: r.Source, Target: r.Target})
	if err != nil {
		return err
	}
	target, err := c.lake.Load(ctx, r.Target)
	if errors.Is(err, lake.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		c.differ("the target is missing: %v", err)
		return nil
	} else if err != nil {
		return err
	}
	if target.Property(sourceUUIDProperty) != source.Metadata.TableUUID().String() {
		c.differ("%s is not a replica of %s", r.Target, r.Source)
		return nil
	}
	c.blueprint = blueprintOf(source, target)
	if checkUntouched(target) != nil {
		c.differ("another writer has committed to the target since its last sync")
	}
	c.compareMetadata()
	if err := c.compareSnapshots(ctx); err != nil {
		return err
	}
	if err := c.compareFiles(ctx); err != nil || r.Depth != DepthRows || c.report.Count > 0 {
		return err
	}
	return c.compareRows(ctx)
}

func (c *checker) compareMetadata() {
	source, target := c.source.Metadata, c.target.Metadata
	for _, line := range outlineOf(target, true).differences(c.outline()) {
		c.differ("%s", line)
	}
	schemas := map[int]*iceberg.Schema{}
	for _, schema := range target.Schemas() {
		schemas[schema.ID] = schema
	}
	for _, schema := range source.Schemas() {
		if other := schemas[schema.ID]; other != nil && !other.Equals(schema) {
			c.differ("schema %d differs", schema.ID)
		}
	}
	for _, spec := range source.PartitionSpecs() {
		if other := target.PartitionSpecByID(spec.ID()); other != nil && !other.Equals(spec) {
			c.differ("partition spec %d differs", spec.ID())
		}
	}
	for _, f := range statisticsOf(source, target.Snapshots()) {
		c.files[c.move(f.Path)] = pair{f.Size, f.Path}
	}
}

// compareSnapshots compares the snapshots that both tables have, each manifest once.
func (c *checker) compareSnapshots(ctx context.Context) error {
	current, err := c.currentManifests(ctx)
	if err != nil {
		return err
	}
	copied := c.proof(c.target.Metadata, c.target.Store)
	copied.Visit = func(source, target *proof.Manifest) {
		c.noteFiles(source, target)
		if current[source.Path] {
			c.noteFaults(source.Faults(), "the source is unsound, and so is its copy: ")
		}
	}
	for _, theirs := range c.target.Metadata.Snapshots() {
		ours := c.source.Metadata.SnapshotByID(theirs.SnapshotID)
		if ours == nil {
			continue
		}
		c.report.Snapshots++
		if firstSequenceOf(ours) != firstSequenceOf(&theirs) || ours.TimestampMs != theirs.TimestampMs {
			c.differ("snapshot %d has another sequence number or timestamp", ours.SnapshotID)
		}
		faults, err := copied.Check(ctx, ours, &theirs)
		if err != nil {
			return err
		}
		c.noteFaults(faults, "")
		if len(faults) == 0 {
			c.files[theirs.ManifestList] = pair{}
		}
	}
	return nil
}

// currentManifests returns the paths of the manifests that the source's queries read.
func (c *checker) currentManifests(ctx context.Context) (map[string]bool, error) {
	manifests, err := c.source.Manifests(ctx, c.source.Head(""))
	paths := map[string]bool{}
	for _, m := range manifests {
		paths[m.FilePath()] = true
	}
	return paths, err
}

func (c *checker) noteFaults(faults []proof.Fault, prefix string) {
	for _, f := range faults {
		c.differ("%s%s", prefix, f)
	}
}

// noteFiles records a manifest and its live files, for compareFiles.
func (c *checker) noteFiles(source, target *proof.Manifest) {
	c.files[target.Path] = pair{}
	for i, e := range target.Entries {
		if e.Live() && e.NamesFiles() {
			c.files[e.Path] = pair{size: e.Size}
		} else if e.Live() {
			c.files[e.Path] = pair{e.Size, source.Entries[i].Path}
		}
	}
}

func (c *checker) compareFiles(ctx context.Context) error {
	paths := slices.Sorted(maps.Keys(c.files))
	c.report.Files = len(paths)
	replicas, err := c.replicas(ctx, `target_name = ? AND source_uuid = ?`, c.target.Name.String(), c.target.Property(sourceUUIDProperty))
	if err != nil {
		return err
	}
	sent := map[string]Transfer{}
	if len(replicas) > 0 && c.report.Depth != DepthMetadata {
		if sent, err = (&ledger{db: c.db, replica: replicas[0].id}).lookup(ctx, paths); err != nil {
			return err
		}
	}
	var done atomic.Int64
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(c.options.Transfers)
	for _, path := range paths {
		g.Go(func() error {
			err := c.compareFile(ctx, path, sent[path])
			if progress := c.report.Progress; progress != nil {
				progress(done.Add(1), int64(len(paths)))
			}
			return err
		})
	}
	return g.Wait()
}

// compareFile holds a plain copy against its source, and a rewritten file against the checksum that it was sent with.
func (c *checker) compareFile(ctx context.Context, path string, sent Transfer) error {
	want := c.files[path]
	info, err := c.target.Store.Stat(ctx, path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		c.differ("%s is missing", path)
		return nil
	case err != nil:
		return err
	case want.size != 0 && want.size != info.Size:
		c.differ("%s has %d bytes, but the metadata says %d", path, info.Size, want.size)
		return nil
	case c.report.Depth == DepthMetadata:
		return nil
	}
	sum, known := uint32(sent.CRC32C), sent.Path != "" && sent.CRC32C != unknownSum
	if want.source != "" {
		if sum, err = checksum(ctx, c.source.Store, want.source); err != nil {
			return err
		}
	} else if !known {
		return nil
	}
	have, err := checksum(ctx, c.target.Store, path)
	if err == nil && have != sum {
		c.differ("%s has the checksum %08x, and should have %08x", path, have, sum)
	}
	return err
}
