package storage

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"syscall"

	"github.com/sastrugi/sastrugi/internal/bulk"
	"github.com/sastrugi/sastrugi/internal/pulse"
)

// Local is the Store for this machine's file system.
//
// A file is written under a hidden name, synced and renamed. What a killed process leaves of one shows in
// List, so that it is cleaned up like any orphan. List does not follow symbolic links below its folder.
type Local struct{}

func osPath(ctx context.Context, location string) (string, error) {
	path, ok := LocalPath(location)
	if !ok {
		return "", fmt.Errorf("%q is not a local path; a local location is written file:///absolute/path", location)
	}
	return path, ctx.Err()
}

// Open implements Store.
func (Local) Open(ctx context.Context, location string) (File, error) {
	pulse.Beat(ctx)
	path, err := osPath(ctx, location)
	if err != nil {
		return nil, err
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err == nil && info.IsDir() {
		err = &fs.PathError{Op: "open", Path: path, Err: fs.ErrNotExist}
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return localFile{f, info.Size()}, nil
}

type localFile struct {
	*os.File
	size int64
}

func (f localFile) Size() int64 { return f.size }

// Create implements Store.
func (Local) Create(ctx context.Context, location string) (Writer, error) {
	pulse.Beat(ctx)
	return createLocal(ctx, location, os.Rename)
}

// WriteNew implements Exclusive.
func (Local) WriteNew(ctx context.Context, location string, data []byte) error {
	w, err := createLocal(ctx, location, func(temp, path string) error {
		if err := os.Link(temp, path); err != nil { // unlike a rename, a link never replaces
			return err
		}
		_ = os.Remove(temp) // the file is published; a leftover is only an orphan
		return nil
	})
	if err != nil {
		return err
	}
	return writeAll(w, data)
}

func createLocal(ctx context.Context, location string, publish func(temp, path string) error) (Writer, error) {
	path, err := osPath(ctx, location)
	if err != nil {
		return nil, err
	}
	dir := filepath.Dir(path)
	if err := makeDirs(dir); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(filepath.Join(dir, ".sastrugi-"+rand.Text()+".tmp"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, fmt.Errorf("create %s: %w", path, err)
	}
	return &localWriter{file: f, path: path, publish: publish}, nil
}

// makeDirs is os.MkdirAll, but each new folder survives a power cut.
func makeDirs(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(dir)
	if parent != dir {
		if err := makeDirs(parent); err != nil {
			return err
		}
	}
	if err := os.Mkdir(dir, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(parent)
}

func syncDir(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer d.Close()
	// Some network file systems cannot sync a folder.
	if err := d.Sync(); err != nil && !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

const writebackBytes = 8 << 20

type localWriter struct {
	file    *os.File
	path    string
	publish func(temp, path string) error
	pending int // bytes written since the disk was last set to work
	done    bool
	err     error // the first failure, after which the file is never published
}

func (w *localWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	if err != nil && !w.done {
		w.err = err
	}
	if w.pending += n; w.pending >= writebackBytes && err == nil {
		startWriteback(w.file)
		w.pending = 0
	}
	return n, err
}

func (w *localWriter) Close() error {
	if w.done {
		return w.err
	}
	w.done = true
	if w.err = errors.Join(w.err, w.file.Sync(), w.file.Close()); w.err == nil {
		w.err = w.publish(w.file.Name(), w.path)
	}
	if w.err != nil {
		_ = os.Remove(w.file.Name())
		return w.err
	}
	w.err = syncDir(filepath.Dir(w.path))
	return w.err
}

func (w *localWriter) Abort() {
	if !w.done {
		w.done, w.err = true, fmt.Errorf("write %s: %w", w.path, ErrAborted)
		w.file.Close()
		_ = os.Remove(w.file.Name())
	}
}

// Stat implements Store.
func (Local) Stat(ctx context.Context, location string) (Info, error) {
	pulse.Beat(ctx)
	path, err := osPath(ctx, location)
	if err != nil {
		return Info{}, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return Info{}, err
	}
	if info.IsDir() {
		return Info{}, &fs.PathError{Op: "stat", Path: path, Err: fs.ErrNotExist}
	}
	return Info{Path: location, Size: info.Size(), Modified: info.ModTime()}, nil
}

// List implements Store. Paths begin with dir as it was spelled.
func (l Local) List(ctx context.Context, dir string) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) { l.walk(ctx, dir, yield) }
}

func (l Local) walk(ctx context.Context, dir string, yield func(Info, error) bool) (more bool) {
	entries, err := readDir(ctx, dir)
	if err != nil {
		yield(Info{}, err)
		return false
	}
	known := bulk.Known(ctx)
	for _, entry := range entries {
		location := Join(dir, entry.Name())
		if entry.IsDir() && !l.walk(ctx, location, yield) {
			return false
		}
		if !entry.Type().IsRegular() || known(location) {
			continue
		}
		switch info, err := entry.Info(); {
		case errors.Is(err, fs.ErrNotExist): // gone since the folder was read
		case err != nil:
			yield(Info{}, err)
			return false
		case !yield(Info{Path: location, Size: info.Size(), Modified: info.ModTime()}, nil):
			return false
		}
	}
	return true
}

func readDir(ctx context.Context, dir string) ([]os.DirEntry, error) {
	path, err := osPath(ctx, dir)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	return entries, err
}

// Folders implements Browser.
func (Local) Folders(ctx context.Context, dir string) ([]string, error) {
	entries, err := readDir(ctx, dir)
	var names []string
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// Delete implements Store.
func (Local) Delete(ctx context.Context, location string) error {
	pulse.Beat(ctx)
	path, err := osPath(ctx, location)
	if err != nil {
		return err
	}
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
