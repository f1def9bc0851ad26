// Package hdfs is the storage.Store for HDFS, over its native protocol.
package hdfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"net"
	"os"
	"path"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/colinmarc/hdfs/v2"
	"github.com/colinmarc/hdfs/v2/hadoopconf"
	krb "github.com/jcmturner/gokrb5/v8/client"

	"github.com/sastrugi/sastrugi/internal/kerberos"
	"github.com/sastrugi/sastrugi/internal/pulse"
	"github.com/sastrugi/sastrugi/internal/retry"
	"github.com/sastrugi/sastrugi/internal/stall"
	"github.com/sastrugi/sastrugi/lake/storage"
)

// Keys returns the properties that New reads.
func Keys() []string {
	return append(kerberos.Keys(), "hdfs.user", "hdfs.conf-dir", "hdfs.webhdfs-url")
}

// Store reaches hdfs:// locations. The authority is a name node's host and port, or a name service in Hadoop's settings.
type Store struct {
	conf    hadoopconf.HadoopConf
	user    string
	webURLs string
	login   *kerberos.Login // nil unless the cluster requires Kerberos

	mu      sync.Mutex
	clients map[string]*hdfs.Client // by authority
	tickets *krb.Client             // what the clients sign in with
}

// New reads Hadoop's settings from hdfs.conf-dir, or else $HADOOP_CONF_DIR. It makes no request.
func New(p map[string]string) (*Store, error) {
	load := hadoopconf.LoadFromEnvironment
	if dir := p["hdfs.conf-dir"]; dir != "" {
		load = func() (hadoopconf.HadoopConf, error) { return hadoopconf.Load(dir) }
	}
	conf, err := load()
	if err != nil {
		return nil, fmt.Errorf("read Hadoop's settings: %w", err)
	}
	user := cmp.Or(p["hdfs.user"], os.Getenv("HADOOP_USER_NAME"), os.Getenv("USER"), "sastrugi")
	s := &Store{conf: conf, user: user, webURLs: p["hdfs.webhdfs-url"], clients: map[string]*hdfs.Client{}}
	if strings.EqualFold(conf["hadoop.security.authentication"], "kerberos") {
		if conf["dfs.namenode.kerberos.principal"] == "" {
			return nil, errors.New("the HDFS cluster requires Kerberos, but its settings lack dfs.namenode.kerberos.principal")
		}
		s.login, err = kerberos.New(p)
	}
	return s, err
}

func (s *Store) nameNodes(authority string) (addresses []string) {
	if authority == "" {
		_, authority, _ = storage.Split(s.conf["fs.defaultFS"])
	}
	for id := range strings.SplitSeq(s.conf["dfs.ha.namenodes."+authority], ",") {
		if address := s.conf["dfs.namenode.rpc-address."+authority+"."+strings.TrimSpace(id)]; address != "" {
			addresses = append(addresses, address)
		}
	}
	if addresses != nil {
		return addresses
	}
	if !strings.Contains(authority, ":") {
		authority += ":8020"
	}
	return []string{authority}
}

// client returns the connection for a location, and its path there.
func (s *Store) client(ctx context.Context, location string) (*hdfs.Client, string, error) {
	_, authority, rest := storage.Split(location)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.login != nil {
		tickets, err := s.login.Client()
		if err != nil {
			return nil, "", fmt.Errorf("%s: %w", location, err)
		}
		if tickets != s.tickets { // the old clients could not connect again once their ticket has expired
			s.tickets = tickets
			clear(s.clients)
		}
	}
	if s.clients[authority] == nil {
		options := hdfs.ClientOptionsFromConf(s.conf)
		options.KerberosClient, options.NamenodeReadTimeout, options.NamenodeWriteTimeout = s.tickets, stall.Limit(), stall.Limit()
		dial := (&net.Dialer{Timeout: 15 * time.Second}).DialContext
		options.Addresses, options.User, options.NamenodeDialFunc, options.DatanodeDialFunc = s.nameNodes(authority), s.user, dial, dial
		c, err := hdfs.NewClient(options)
		if err != nil {
			return nil, "", fmt.Errorf("%s: %w", location, err)
		}
		runtime.SetFinalizer(c, (*hdfs.Client).Close) // open files keep a client in use after we have let go of it
		s.clients[authority] = c
	}
	return s.clients[authority], path.Clean("/" + rest), ctx.Err()
}

// repeat runs a call that is safe to send twice, and again if its connection stalls or breaks.
func (s *Store) repeat(ctx context.Context, location string, call func(c *hdfs.Client, name string) error) error {
	return retry.Policy{Attempts: stall.Attempts}.Do(ctx, func() (bool, error) {
		c, name, err := s.client(ctx, location)
		if err != nil {
			return false, err
		}
		err = stall.Explain(call(c, name))
		var remote hdfs.Error
		if errors.As(err, &remote) && strings.HasSuffix(remote.Exception(), ".AccessControlException") {
			return false, fmt.Errorf("%w: %w", fs.ErrPermission, err) // the library does not say so for every call
		}
		if !stall.IsCut(err) {
			return false, err
		}
		// The client would shun a name node that has just failed it, even the only one.
		s.mu.Lock()
		defer s.mu.Unlock()
		maps.DeleteFunc(s.clients, func(_ string, kept *hdfs.Client) bool { return kept == c })
		return true, err
	})
}

// Stat implements storage.Store.
func (s *Store) Stat(ctx context.Context, location string) (storage.Info, error) {
	pulse.Beat(ctx)
	var info fs.FileInfo
	err := s.repeat(ctx, location, func(c *hdfs.Client, name string) (err error) {
		info, err = c.Stat(name)
		return err
	})
	if err != nil {
		return storage.Info{}, err
	}
	if info.IsDir() {
		return storage.Info{}, &fs.PathError{Op: "stat", Path: location, Err: fs.ErrNotExist}
	}
	return storage.Info{Path: location, Size: info.Size(), Modified: info.ModTime()}, nil
}

func (s *Store) readDir(ctx context.Context, dir string) ([]fs.FileInfo, error) {
	var entries []fs.FileInfo
	err := s.repeat(ctx, dir, func(c *hdfs.Client, name string) (err error) {
		entries, err = c.ReadDir(name)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}

// List implements storage.Store.
func (s *Store) List(ctx context.Context, dir string) iter.Seq2[storage.Info, error] {
	return func(yield func(storage.Info, error) bool) {
		for dirs := []string{dir}; len(dirs) > 0; dirs = dirs[1:] {
			entries, err := s.readDir(ctx, dirs[0])
			if err != nil {
				yield(storage.Info{}, err)
				return
			}
			for _, entry := range entries {
				if location := storage.Join(dirs[0], entry.Name()); entry.IsDir() {
					dirs = append(dirs, location)
				} else if !yield(storage.Info{Path: location, Size: entry.Size(), Modified: entry.ModTime()}, nil) {
					return
				}
			}
		}
	}
}

// Folders implements storage.Browser.
func (s *Store) Folders(ctx context.Context, dir string) (names []string, err error) {
	entries, err := s.readDir(ctx, dir)
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// Delete implements storage.Store.
func (s *Store) Delete(ctx context.Context, location string) error {
	pulse.Beat(ctx)
	if err := s.repeat(ctx, location, (*hdfs.Client).Remove); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
