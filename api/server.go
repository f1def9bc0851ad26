// Package api is the HTTP surface: the JSON API under /api/v1, described at /api/v1/openapi.json,
// and the handlers mounted beside it.
//
// Each area has a file with a Register function that adds its routes through Get, Post, Put and Delete.
// No route can be added without naming the role that it needs.
package api

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/sastrugi/sastrugi/internal/auth"
	"github.com/sastrugi/sastrugi/internal/metrics"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/optimizer"
)

// Prefix starts the path of every JSON route.
const Prefix = "/api/v1"

var (
	requestsTotal  = metrics.Counter("http_requests_total", "HTTP requests, by route and status.", "route", "status")
	requestSeconds = metrics.Seconds("http_request_seconds", "How long HTTP requests took.", "route")
)

// Server routes requests. Add every route before it serves.
type Server struct {
	// Audit, if set, records a change that a route has made. The actor is in the context.
	Audit func(ctx context.Context, action, table, detail string) error
	// Denied, if set, records that a principal was refused.
	Denied func(ctx context.Context, actor, table, request string, cause error)

	mayRead  func(context.Context, auth.Principal, lake.Name) bool
	auth     *auth.Authenticator
	log      *slog.Logger
	mux      *http.ServeMux
	huma     huma.API
	routes   []Route
	statuses []errorStatus
	alerts   []func(context.Context) ([]optimizer.Alert, error) // the sources of alerts
}

// Route is a registered route.
type Route struct {
	Method string // empty for a mounted handler that takes them all
	Path   string
	Role   auth.Role
}

// New returns a server with only the OpenAPI description.
func New(authenticator *auth.Authenticator, version string, log *slog.Logger) *Server {
	s := &Server{auth: authenticator, log: log, mux: http.NewServeMux(), statuses: slices.Clone(commonStatuses)}
	cfg := huma.DefaultConfig("Sastrugi", version)
	// huma's own pages would load scripts from a CDN, and its links add fields to every reply.
	cfg.DocsPath, cfg.SchemasPath, cfg.CreateHooks = "", "", nil
	cfg.OpenAPIPath = Prefix + "/openapi"
	cfg.RejectUnknownQueryParameters = true // a misspelt dry_run must not go unnoticed
	cfg.Components.Schemas = huma.NewMapRegistry("#/components/schemas/", schemaName)
	cfg.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}}
	s.huma = humago.New(s.mux, cfg)
	s.huma.UseMiddleware(func(ctx huma.Context, next func(huma.Context)) {
		r, w := humago.Unwrap(ctx)
		if admitted, refused := s.admit(w, r, auth.Role(ctx.Operation().Security[0]["token"][0])); refused == nil {
			next(huma.WithContext(ctx, admitted))
		}
	})
	return s
}

// schemaName puts the package before a type's name, since many areas have a Plan or a Result.
func schemaName(t reflect.Type, hint string) string {
	name := huma.DefaultSchemaNamer(t, hint)
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if pkg := path.Base(t.PkgPath()); strings.Contains(t.PkgPath(), "sastrugi") && pkg != "api" {
		return strings.ToUpper(pkg[:1]) + pkg[1:] + name
	}
	return name
}

// Routes lists what has been registered.
func (s *Server) Routes() []Route { return slices.Clone(s.routes) }

// Alerts lists what needs attention, in every area that has been registered.
func (s *Server) Alerts(ctx context.Context) ([]optimizer.Alert, error) {
	alerts := []optimizer.Alert{}
	for _, source := range s.alerts {
		more, err := source(ctx)
		if err != nil {
			return nil, err
		}
		alerts = append(alerts, more...)
	}
	return alerts, nil
}

// OpenAPI returns the description of the JSON routes.
func (s *Server) OpenAPI() *huma.OpenAPI { return s.huma.OpenAPI() }

// Mount adds a plain handler under a pattern of http.ServeMux, such as "POST /v1/events".
// The handler limits its own request bodies.
func (s *Server) Mount(pattern string, role auth.Role, h http.Handler) {
	s.mount(pattern, role, h, func(*http.Request, refusal) {})
}

// refusal is the answer that a request got for want of the right token.
type refusal struct {
	status int
	reason string
}

// mount is Mount that tells of each request which it has refused.
func (s *Server) mount(pattern string, role auth.Role, h http.Handler, tell func(*http.Request, refusal)) {
	method, routePath, ok := strings.Cut(pattern, " ")
	if !ok {
		method, routePath = "", pattern
	}
	s.addRoute(Route{method, routePath, role})
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		ctx, refused := s.admit(w, r, role)
		if refused != nil {
			tell(r, *refused)
			return
		}
		h.ServeHTTP(w, r.WithContext(ctx))
	})
}

func (s *Server) addRoute(r Route) {
	if r.Role != auth.Public && !slices.Contains(auth.Roles, r.Role) {
		panic(fmt.Sprintf("route %s %s names no role", r.Method, r.Path))
	}
	s.routes = append(s.routes, r)
}

// admit returns the request's context with its principal, or else answers the request with a refusal.
func (s *Server) admit(w http.ResponseWriter, r *http.Request, role auth.Role) (context.Context, *refusal) {
	if role == auth.Public {
		return r.Context(), nil
	}
	refuse := func(status int, cause error) (context.Context, *refusal) {
		WriteError(w, status, cause.Error())
		return nil, &refusal{status, cause.Error()}
	}
	p, err := s.auth.Authenticate(r)
	if err != nil {
		// If the state cannot be read, 503 has Trino's listener try again.
		return refuse(cmp.Or(s.statusOf(err), http.StatusServiceUnavailable), err)
	}
	if !p.Role.Allows(role) {
		err := fmt.Errorf("this needs the role %s, and %s has the role %s", role, p.Name, p.Role)
		s.denied(auth.With(r.Context(), p), r.Method+" "+r.URL.Path, err)
		return refuse(http.StatusForbidden, err)
	}
	return auth.With(r.Context(), p), nil
}

// ServeHTTP implements http.Handler.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	start, recorder := time.Now(), &statusRecorder{ResponseWriter: w, status: http.StatusOK}
	s.mux.ServeHTTP(recorder, r)
	route := cmp.Or(r.Pattern, "unknown")
	requestsTotal.WithLabelValues(route, strconv.Itoa(recorder.status)).Inc()
	requestSeconds.WithLabelValues(route).Observe(time.Since(start).Seconds())
	s.log.Debug("request", "method", r.Method, "path", r.URL.Path, "status", recorder.status, "took", time.Since(start))
}

type statusRecorder struct {
	http.ResponseWriter
	status int
}

func (r *statusRecorder) WriteHeader(status int) {
	r.status = status
	r.ResponseWriter.WriteHeader(status)
}

// Unwrap lets http.ResponseController reach the connection.
func (r *statusRecorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }

func (s *Server) denied(ctx context.Context, request string, cause error) {
	if s.Denied != nil {
		s.Denied(ctx, auth.Actor(ctx), "", request, cause)
	}
}

// audit records a change that has already been made, so a failure to record it is logged and not returned.
func (s *Server) audit(ctx context.Context, action, table, detail string) {
	if s.Audit == nil {
		return
	}
	if err := s.Audit(context.WithoutCancel(ctx), action, table, detail); err != nil {
		s.log.Error("cannot write the audit log", "action", action, "table", table, "detail", detail, "actor", auth.Actor(ctx), "error", err)
	}
}
