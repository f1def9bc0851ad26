package advisor

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sastrugi/sastrugi/advisor/internal/rehearse"
	"github.com/sastrugi/sastrugi/advisor/internal/sim"
	"github.com/sastrugi/sastrugi/internal/auth"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/recommend"
)

func scratchFiles(dirs ...string) (paths []string) {
	for _, dir := range dirs {
		must(0, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && strings.Contains(path, rehearse.Prefix) {
				paths = append(paths, path)
			}
			return err
		}))
	}
	return paths
}

func TestRehearsalOnFootersIsWhatTheRewriteGives(t *testing.T) {
	f, ctx := newFixture(t, "ts"), t.Context()
	f.o.Rehearsals = Rehearsals{MaxBytes: 1 << 30, MaxTime: time.Hour}
	f.ask(f.draw(30, "a = #"))
	f.ask(f.draw(2, firstDays))
	r, version, before := f.only(recommend.Layout), f.events.Load().MetadataLocation, f.bytesRead(f.draw(1, firstDays)...)
	if _, err := f.Rehearse(ctx, r.ID, auth.Principal{Name: "bo", Role: auth.Approver}, false); !errors.Is(err, auth.ErrDenied) {
		t.Errorf("a caller who may not read the table: %v", err)
	}

	f.o.Autopilot = Autopilot{Kinds: []recommend.Kind{recommend.Layout}, Budget: 1 << 30, RequireRehearsal: true,
		Covers: func(context.Context, string) (bool, error) { return true, nil }}
	must(0, f.fly(ctx))
	f.workOff()
	r = f.only(recommend.Layout) // advising again keeps it
	if r.Rehearsal == nil || !r.Rehearsal.Corrected || r.Rehearsal.Source != "footers" || r.Rehearsal.Queries != 9+1 {
		t.Fatalf("%+v", r.Rehearsal)
	}
	if left := scratchFiles(f.o.Duck.TempDir); f.events.Load().MetadataLocation != version || len(left) > 0 {
		t.Errorf("the table was changed, or these are left: %q", left)
	}
	must(0, f.fly(ctx))
	f.workOff()
	rehearsed, measured := 1-r.Rehearsal.Shapes[0].Reduction, float64(f.bytesRead(f.draw(1, firstDays)...))/float64(before)
	if len(f.rewrote) != 1 || math.Abs(rehearsed/measured-1) > 0.2 || effectOn(r, r.Rehearsal.Shapes[0].Fingerprint).Reduction != *r.Rehearsal.Shapes[0].Expected {
		t.Errorf("the loser was rehearsed to read %.2f times as much, and reads %.2f times", rehearsed, measured)
	}
}

func TestCopiesOfAKilledRehearsalAreShownAndRemoved(t *testing.T) {
	f, ctx := newFixture(t, ""), t.Context()
	source := f.lake.Table("db.small", "s struct<x long>, p long, v string", laketest.PartitionBy("p"), laketest.Property("sastrugi.acl.owner", "user:ana"))
	source.AddColumn("later long") // a new table would number it before s.x
	source.AppendN(10, func(i int) laketest.Row { return laketest.Row{"p": i % 2, "v": string(rune('a' + i))} })
	source.DeleteWhere(func(r laketest.Row) bool { return r["v"] == "a" })
	table, want := source.Load(), source.Rows()
	part := rehearse.Pick(table, must(table.Files(ctx, table.Head(""))), layoutAction{}.Where, nil, 1<<20)
	scratch := must(f.ledger().Table(ctx, 999, table, "scratch", nil))
	copied, rewritten, err := part.Copy(ctx, f.sess, scratch)
	must(scratch.Commit(ctx, lake.Change{Add: must(copied, err)}))
	f.lake.Open(scratch.Name).CheckRows(want)
	if rewritten != 1 || len(scratchFiles(f.lake.Dir)) < 2 || scratch.Property("sastrugi.acl.owner") != "user:ana" {
		t.Errorf("%d files were written again; properties %v", rewritten, scratch.Metadata.Properties())
	}
	for _, file := range copied {
		if !strings.Contains(file.FilePath(), scratch.Name.Table) {
			t.Errorf("the scratch table holds %s", file.FilePath())
		}
	}
	if claims := must(f.copiesOf(ctx, table)); len(claims) != 1 || claims[0].Name != scratch.Name.String() {
		t.Errorf("erasure shows %+v", claims)
	}

	must(0, f.Tick(ctx))
	_, err = f.lake.Load(ctx, scratch.Name)
	if left := scratchFiles(f.lake.Dir); !errors.Is(err, lake.ErrNotFound) || len(left) > 0 || len(must(f.ledger().List(ctx))) > 0 {
		t.Errorf("after a tick: %v, %q", err, left)
	}
	source.CheckRows(want)
}

func TestARehearsalOfUnusualQueriesCorrectsTheShapeInProportion(t *testing.T) {
	h := &rehearsal{advice: &recommend.Recommendation{}, trials: map[string]*recommend.ShapeTrial{}}
	scan := func(id string, after float64) modelled {
		return modelled{recommend.Scan{Fingerprint: "f", Count: 1}, id, sim.Reading{Reported: 100}, sim.Reading{Reported: after}}
	}
	// The one query that was replayed is the heaviest, and read a fifth more than the model says.
	trial := h.add("f", recommend.Reading{Bytes: 100}, recommend.Reading{Bytes: 60})
	h.extend([]modelled{scan("q", 50), scan("", 50), scan("", 5), scan("", 5)})
	if math.Abs(*trial.Expected-0.76) > 1e-9 {
		t.Errorf("the shape is expected to save %g", *trial.Expected)
	}
}

func TestAPartThatFewScansReadHardlyMovesThePrediction(t *testing.T) {
	advice := &recommend.Recommendation{Evidence: recommend.Evidence{Shapes: []recommend.ShapeEffect{{Fingerprint: "f", Reduction: 0.9}}}}
	h := &rehearsal{advice: advice, trials: map[string]*recommend.ShapeTrial{}}
	scans := slices.Repeat([]modelled{{Scan: recommend.Scan{Fingerprint: "f", Count: 1}}}, 40)
	for i := range 12 {
		scans[i].queryID = "q"
	}
	// One query reads the part. It is a heavy one, and Trino agrees with the model on it.
	scans[0].before, scans[0].after = sim.Reading{Reported: 100}, sim.Reading{Reported: 50}
	scans[12], scans[12].queryID = scans[0], ""
	trial := h.add("f", recommend.Reading{Bytes: 100}, recommend.Reading{Bytes: 50})
	if h.extend(scans); *trial.Expected < 0.85 || *trial.Expected >= 0.9 {
		t.Errorf("the shape is expected to save %g", *trial.Expected)
	}
}
