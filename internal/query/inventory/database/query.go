package database

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"modernc.org/libc"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/statemill/statemill/internal/api"
)

// The limits of users' queries. docs/inventory.md and `statemill query --help` state them.
const (
	maxQueries   = 2
	maxMemory    = 256 << 20
	maxValueSize = 32 << 20
	maxRows      = 100_000
	maxReplySize = 64 << 20
)

// limitMemory bounds all of SQLite in this process, which has no limit for one connection. It must run before SQLite does.
var limitMemory = sync.OnceFunc(func() {
	tls := libc.NewTLS()
	defer tls.Close()
	on := libc.NewVaList(int32(1))
	defer libc.Xfree(tls, on)
	if code := sqlite3.Xsqlite3_config(tls, sqlite3.SQLITE_CONFIG_MEMSTATUS, on); code != sqlite3.SQLITE_OK {
		panic(fmt.Sprint("SQLite was started before its memory could be limited: code ", code))
	}
	sqlite3.Xsqlite3_hard_heap_limit64(tls, maxMemory)
})

func overLimit(format string, args ...any) error {
	return api.Errorf(http.StatusUnprocessableEntity, "query_limit", format, args...)
}

// quotedOrComment matches the parts of SQL in which a semicolon is only text.
var quotedOrComment = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)'[^']*'|"[^"]*"|` + "`[^`]*`" + `|\[[^\]]*\]|--[^\n]*|/\*.*?(\*/|$)`)
})

// oneStatement returns SQL without its final semicolon. The driver would run several statements, and give only the last one's rows.
func oneStatement(text string) (string, error) {
	bare := quotedOrComment().ReplaceAllStringFunc(text, func(part string) string {
		if part[0] == '-' || part[0] == '/' {
			return strings.Repeat(" ", len(part))
		}
		return strings.Repeat("x", len(part))
	})
	bare = strings.TrimRight(bare, "; \t\r\n")
	if bare == "" || strings.Contains(bare, ";") || strings.Contains(text, "\x00") {
		return "", api.Errorf(http.StatusBadRequest, "bad_query", "give one SELECT statement")
	}
	return text[:len(bare)], nil
}

// Query runs a user's SQL, which can only read. A fault in it, and passing a limit, give an *api.Error.
func (db *DB) Query(ctx context.Context, text string, timeout time.Duration) (api.Table, error) {
	text, err := oneStatement(text)
	if err != nil {
		return api.Table{}, err
	}
	waiting, cancel := context.WithTimeoutCause(ctx, timeout, api.Errorf(http.StatusServiceUnavailable, "busy", "other queries are running; try again"))
	defer cancel()
	select {
	case db.querySlots <- struct{}{}:
	case <-waiting.Done():
		return api.Table{}, context.Cause(waiting)
	}
	ctx, cancel = context.WithTimeoutCause(ctx, timeout, overLimit("the query ran for longer than the limit of %s", timeout))
	defer cancel()
	// SQLite cannot be interrupted inside one of its functions, and the caller should not wait for that.
	var table api.Table
	done := make(chan error, 1)
	go func() {
		defer func() { <-db.querySlots }()
		done <- db.query(ctx, text, &table)
	}()
	select {
	case err := <-done:
		if ctx.Err() == nil {
			return table, db.explain(err)
		}
	case <-ctx.Done():
	}
	return api.Table{}, context.Cause(ctx)
}

func (db *DB) explain(err error) error {
	refused := codeOf(err) == sqlite3.SQLITE_ERROR && strings.Contains(err.Error(), "not authorized")
	switch code := codeOf(err); {
	case code == sqlite3.SQLITE_NOMEM:
		return overLimit("the query needs more than the limit of %d MiB of memory; sort or group fewer rows, or smaller columns", maxMemory>>20)
	case code == sqlite3.SQLITE_TOOBIG:
		return overLimit("the query makes a value larger than the limit of %d MiB", maxValueSize>>20)
	case refused, code == sqlite3.SQLITE_AUTH, code == sqlite3.SQLITE_READONLY:
		return api.Errorf(http.StatusBadRequest, "bad_query", "a query can only SELECT from the views that `statemill query --help` lists")
	case code == sqlite3.SQLITE_ERROR, code == sqlite3.SQLITE_MISMATCH, code == sqlite3.SQLITE_RANGE, err != nil && strings.HasPrefix(err.Error(), "missing "):
		return api.Errorf(http.StatusBadRequest, "bad_query", "%s", strings.TrimSuffix(strings.TrimPrefix(err.Error(), "SQL logic error: "), " (1)"))
	default:
		return db.noteDamage(err)
	}
}

// query has a connection of its own, so that it leaves nothing behind for another.
func (db *DB) query(ctx context.Context, text string, into *api.Table) error {
	db.queries.RLock()
	defer db.queries.RUnlock()
	if db.closed.Load() {
		return errClosed
	}
	pool, _ := sql.Open("sqlite", db.address+"&mode=ro&_defensive=1")
	defer pool.Close()
	conn, err := pool.Conn(context.WithoutCancel(ctx))
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := restrict(conn); err != nil {
		return err
	}
	// This shows that the text is a whole statement, which cannot reach outside the parentheses below.
	alone, err := conn.PrepareContext(ctx, text)
	if err != nil {
		return err
	}
	_ = alone.Close()
	// The driver can interrupt a query only until its first row, so all of them are made before that.
	rows, err := conn.QueryContext(ctx, fmt.Sprintf("WITH _answer AS MATERIALIZED (SELECT * FROM (%s) LIMIT %d) SELECT * FROM _answer", text, maxRows+1))
	if err != nil {
		return err
	}
	defer rows.Close()
	return readTable(rows, into)
}

func restrict(conn *sql.Conn) error {
	for limit, value := range map[int]int{sqlite3.SQLITE_LIMIT_ATTACHED: 0, sqlite3.SQLITE_LIMIT_LENGTH: maxValueSize, sqlite3.SQLITE_LIMIT_LIKE_PATTERN_LENGTH: 1000} {
		if _, err := sqlite.Limit(conn, limit, value); err != nil {
			return err
		}
	}
	return conn.Raw(func(raw any) error {
		guarded, ok := raw.(sqlite.AuthorizerRegisterer)
		if !ok {
			return errors.New("the SQLite driver has no authorizer")
		}
		return guarded.RegisterAuthorizer(authorize)
	})
}

func authorize(action sqlite.AuthorizerActionCode, table, function, _, _ string) sqlite.AuthorizerReturnCode {
	switch {
	case action == sqlite.AuthSelect, action == sqlite.AuthRecursive,
		action == sqlite.AuthRead && !strings.EqualFold(table, "sqlite_dbpage"),
		action == sqlite.AuthFunction && function != "load_extension":
		return sqlite.AuthorizerOK
	default:
		return sqlite.AuthorizerDeny
	}
}

func readTable(rows *sql.Rows, into *api.Table) error {
	columns, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	values, places := make([]any, len(columns)), make([]any, len(columns))
	into.Rows = [][]json.RawMessage{}
	for n, column := range columns {
		into.Columns, places[n] = append(into.Columns, column.Name()), &values[n]
	}
	for size := 0; rows.Next(); {
		if len(into.Rows) == maxRows {
			return overLimit("the answer has more than the limit of %d rows; add WHERE or LIMIT, or use `statemill export --resources`", maxRows)
		}
		if err := rows.Scan(places...); err != nil {
			return err
		}
		row := make([]json.RawMessage, len(columns))
		for n, value := range values {
			const cellOverhead = 24
			row[n] = encodeCell(value, strings.HasPrefix(columns[n].DatabaseTypeName(), "JSON"))
			size += len(row[n]) + cellOverhead
		}
		if size > maxReplySize {
			return overLimit("the answer is larger than the limit of %d MiB; select fewer rows or columns, or use `statemill export --resources`", maxReplySize>>20)
		}
		into.Rows = append(into.Rows, row)
	}
	return rows.Err()
}

// encodeCell writes a blob in base64, and infinity as SQLite's own JSON does.
func encodeCell(value any, isJSON bool) json.RawMessage {
	switch v := value.(type) {
	case string:
		if isJSON && json.Valid([]byte(v)) {
			return json.RawMessage(v)
		}
	case float64:
		if math.IsInf(v, 0) {
			return fmt.Appendf(nil, "%.0f.0e+999", math.Copysign(9, v))
		}
	}
	encoded, _ := json.Marshal(value) // SQLite has no other value that JSON lacks.
	return encoded
}
