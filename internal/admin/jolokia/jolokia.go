// Package jolokia answers Jolokia's protocol for ActiveMQ's management beans: their attributes and their operations.
// It leaves routes, logins, the check of the origin and deadlines to its caller.
package jolokia

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/keelmq/keelmq/internal/model"
)

// Path is where ActiveMQ serves Jolokia.
const Path = "/api/jolokia"

const (
	maxJolokiaBytes = 1 << 20
	maxBulkRequests = 5000
	maxAttributes   = 256
)

// jolokiaRequest is a request as it is posted, and as its response repeats it.
type jolokiaRequest struct {
	Type      string        `json:"type"`
	MBean     string        `json:"mbean,omitempty"`
	Attribute attributeList `json:"attribute,omitzero"`
	Path      string        `json:"path,omitempty"`
	Operation string        `json:"operation,omitempty"`
	Arguments []argument    `json:"arguments,omitempty"`
	// Target asks a proxy to read from another server.
	Target json.RawMessage `json:"target,omitempty"`
	Config jolokiaConfig   `json:"config,omitzero"`
}

func (r jolokiaRequest) isExec() bool { return strings.EqualFold(r.Type, "exec") }

// argument is an operation's argument, in JSON.
type argument struct{ json.RawMessage }

// argumentInPath reads Jolokia's spellings of null and of the empty string.
func argumentInPath(segment string) argument {
	switch segment {
	case "[null]":
		return argument{json.RawMessage("null")}
	case `""`:
		segment = ""
	}
	quoted, _ := json.Marshal(segment) // a string always encodes
	return argument{quoted}
}

// text is "" for null, and is not ok for an array or an object.
func (a argument) text() (text string, ok bool) {
	if json.Unmarshal(a.RawMessage, &text) == nil {
		return text, true
	}
	return string(a.RawMessage), !bytes.ContainsAny(a.RawMessage, "[{")
}

// attributeList is one name, whose value is answered bare, or a list. With no names it means all.
type attributeList struct {
	names []string
	bare  bool
}

func (a *attributeList) UnmarshalJSON(text []byte) error {
	if a.bare = text[0] == '"'; a.bare {
		a.names = make([]string, 1)
		return json.Unmarshal(text, &a.names[0])
	}
	return json.Unmarshal(text, &a.names)
}

func (a attributeList) MarshalJSON() ([]byte, error) {
	if len(a.names) == 1 {
		return json.Marshal(a.names[0])
	}
	return json.Marshal(a.names)
}

func (a attributeList) IsZero() bool { return len(a.names) == 0 }

type jolokiaConfig struct {
	IgnoreErrors    option `json:"ignoreErrors"`
	CanonicalNaming option `json:"canonicalNaming"`
	MaxDepth        option `json:"maxDepth"`
}

// option is a boolean, a number or unset. Clients send it as that or as a string.
type option string

func (o *option) UnmarshalJSON(text []byte) error {
	*o = option(strings.ToLower(strings.Trim(string(text), `"`)))
	return nil
}

type jolokiaResponse struct {
	Request   *jolokiaRequest `json:"request,omitempty"`
	Value     json.RawMessage `json:"value,omitempty"`
	Timestamp int64           `json:"timestamp,omitempty"`
	Status    int             `json:"status"`
	ErrorType string          `json:"error_type,omitempty"`
	Error     string          `json:"error,omitempty"`
	// unavailable is set if the broker could not be asked.
	unavailable error
}

// exception is a failure, under the name that Jolokia's clients know it by.
type exception struct {
	status      int
	class, text string
}

func (e *exception) Error() string { return e.class + " : " + e.text }

const (
	jmsException = "javax.jms.JMSException"
	illegalState = "java.lang.IllegalStateException"
)

func noSuchBean(name string) error {
	return &exception{http.StatusNotFound, "javax.management.InstanceNotFoundException", name}
}

func badRequest(format string, args ...any) error {
	return &exception{http.StatusBadRequest, "java.lang.IllegalArgumentException", fmt.Sprintf(format, args...)}
}

func failure(request *jolokiaRequest, err error) jolokiaResponse {
	e, ok := errors.AsType[*exception](err)
	_, refused := errors.AsType[model.Refusal](err)
	var unavailable error
	switch {
	case ok:
	case model.CodeOf(err) == model.Denied:
		e = &exception{http.StatusForbidden, "java.lang.SecurityException", err.Error()}
	case refused:
		e = &exception{http.StatusInternalServerError, jmsException, err.Error()}
	default:
		e, unavailable = &exception{http.StatusServiceUnavailable, illegalState, err.Error()}, err
	}
	return jolokiaResponse{Request: request, Status: e.status, ErrorType: e.class, Error: e.Error(), unavailable: unavailable}
}

// Serve answers read, search, list, exec and version requests, by GET or by POST, singly or in bulk.
// As in Jolokia, a request's failure is in its response's status and not in HTTP's. But if
// the broker cannot answer a single request, it writes nothing and returns the source's
// error, so that a follower can redirect. It does the same if the source allows no operations.
func Serve(w http.ResponseWriter, r *http.Request, source Source) error {
	w.Header().Set("Content-Type", "application/json")
	out, query := json.NewEncoder(w), r.URL.Query()
	requests, bulk, err := readJolokia(w, r, query)
	if err != nil {
		_ = out.Encode(failure(nil, err)) // only the client can make it fail
		return nil
	}
	ctx := r.Context()
	if slices.ContainsFunc(requests, jolokiaRequest.isExec) {
		if ctx, err = source.AllowOperations(); err != nil {
			return err
		}
	}
	beans := newRegistry(ctx, source)
	if !bulk {
		response := beans.answer(requests[0], query)
		if response.unavailable == nil {
			_ = out.Encode(response) // likewise
		}
		return response.unavailable
	}
	// Each response is written before the next is made, since one may list every destination.
	fmt.Fprint(w, "[")
	for i, request := range requests {
		if i > 0 {
			fmt.Fprint(w, ",")
		}
		if out.Encode(beans.answer(request, query)) != nil {
			break
		}
	}
	fmt.Fprint(w, "]")
	return nil
}

func readJolokia(w http.ResponseWriter, r *http.Request, query url.Values) (requests []jolokiaRequest, bulk bool, err error) {
	if r.Method != http.MethodPost {
		path := strings.Trim(strings.TrimPrefix(r.URL.Path, Path), "/")
		if strings.HasSuffix(r.URL.Path, "!/") {
			path += "/"
		}
		path = cmp.Or(path, strings.TrimPrefix(query.Get("p"), "/"), "version")
		request := requestInPath(path)
		if request.isExec() && !utf8.ValidString(path) {
			return nil, false, badRequest("the request is not UTF-8")
		}
		return []jolokiaRequest{request}, false, nil
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxJolokiaBytes))
	if err != nil {
		return nil, false, badRequest("cannot read the request, which may take %d bytes: %v", maxJolokiaBytes, err)
	}
	if !utf8.Valid(body) {
		// The decoder would put U+FFFD in its place, and so name another destination.
		return nil, false, badRequest("Invalid JSON request: it is not UTF-8")
	}
	var items []json.RawMessage
	if bulk = bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")); !bulk {
		items = append(items, body)
	} else if err := json.Unmarshal(body, &items); err != nil {
		return nil, false, badRequest("Invalid JSON request: %v", err)
	}
	if len(items) > maxBulkRequests {
		return nil, false, badRequest("a bulk request may have %d parts: split it, or use a wildcard", maxBulkRequests)
	}
	requests = make([]jolokiaRequest, len(items))
	for i, item := range items {
		if err := json.Unmarshal(item, &requests[i]); err != nil {
			return nil, false, badRequest("Invalid JSON request: %v", err)
		}
	}
	return requests, bulk, nil
}

// requestInPath reads type/mbean/attribute,attribute/inner/path, exec/mbean/operation/argument/argument or list/inner/path.
func requestInPath(path string) jolokiaRequest {
	var request jolokiaRequest
	var names string
	request.Type, path = cutSegment(path)
	if strings.EqualFold(request.Type, "list") {
		request.Path = path
		return request
	}
	request.MBean, path = cutSegment(path)
	if request.isExec() {
		for request.Operation, path = cutSegment(path); path != ""; {
			var segment string
			segment, path = cutSegment(path)
			request.Arguments = append(request.Arguments, argumentInPath(segment))
		}
		return request
	}
	if names, request.Path = cutSegment(path); names != "" {
		request.Attribute = attributeList{names: strings.Split(names, ","), bare: !strings.Contains(names, ",")}
	}
	return request
}

// cutSegment cuts at the first slash. "!" makes the next character an ordinary one.
func cutSegment(path string) (segment, rest string) {
	var b strings.Builder
	for i := 0; i < len(path); i++ {
		if path[i] == '/' {
			return b.String(), path[i+1:]
		}
		if path[i] == '!' && i+1 < len(path) {
			i++
		}
		b.WriteByte(path[i])
	}
	return b.String(), ""
}

func (r *registry) answer(request jolokiaRequest, query url.Values) jolokiaResponse {
	r.spentBytes = 0
	ignoreErrors := cmp.Or(string(request.Config.IgnoreErrors), query.Get("ignoreErrors")) == "true"
	canonical := cmp.Or(string(request.Config.CanonicalNaming), query.Get("canonicalNaming")) != "false"
	maxDepth, depthErr := strconv.ParseUint(cmp.Or(string(request.Config.MaxDepth), query.Get("maxDepth"), "0"), 10, 31)
	proxied := len(request.Target) > 0 && string(request.Target) != "null"
	// Leave these two out of the response, since a target may hold a password.
	request.Config, request.Target, request.Type = jolokiaConfig{}, nil, strings.ToLower(request.Type)
	name, nameErr := parseName(request.MBean)
	if nameErr == nil {
		request.MBean = name.format(canonical || name.isPattern())
	}
	var value any
	var err error
	switch {
	case proxied:
		err = badRequest("this is not a JMX proxy: leave out the target")
	case request.Type == "version":
		value = attributes{"agent": r.node.Version, "protocol": "7.2", "info": attributes{"product": "keelmq", "version": r.node.Version}}
	case request.Type == "write":
		err = &exception{http.StatusForbidden, "java.lang.SecurityException", "every attribute is read-only here: change the broker's settings instead"}
	case request.Type == "list" && depthErr != nil:
		err = badRequest("maxDepth must be a whole number of 0 or more")
	case request.Type == "list":
		value, err = r.list(request.Path, int(maxDepth), canonical)
	case request.Type != "read" && request.Type != "search" && !request.isExec():
		err = badRequest("the type %.100q is not served: expected read, search, list, exec or version", request.Type)
	case nameErr != nil:
		err = badRequest("Invalid object name: %v", nameErr)
	case len(request.Attribute.names) > maxAttributes:
		err = badRequest("a request may name %d attributes", maxAttributes)
	case request.isExec():
		value, err = r.exec(name, request)
	case request.Type == "search":
		value, err = r.search(name, canonical)
	case name.isPattern():
		value, err = r.readAll(name, request.Attribute.names, canonical)
	default:
		value, err = r.readOne(name, request.Attribute, ignoreErrors)
	}
	if err == nil && request.Type != "list" && !request.isExec() {
		value, err = descend(value, request.Path)
	}
	response := jolokiaResponse{Request: &request, Timestamp: time.Now().Unix(), Status: http.StatusOK}
	if err == nil {
		response.Value, err = json.Marshal(value)
	}
	if err != nil {
		r.source.Refused(request.Type+" "+request.MBean, err)
		return failure(&request, err)
	}
	return response
}

func (r *registry) search(pattern objectName, canonical bool) ([]any, error) {
	beans, err := r.find(pattern)
	names := make([]any, len(beans))
	for i := 0; i < len(beans) && err == nil; i++ {
		names[i], err = r.format(beans[i].name, canonical)
	}
	return names, err
}

func (r *registry) findSome(name objectName) ([]bean, error) {
	beans, err := r.find(name)
	if err != nil || len(beans) > 0 {
		return beans, err
	}
	text := name.format(false)
	if broker, ok := name.get("brokerName"); ok && !glob(broker, encodePart(r.node.Name)) {
		text += fmt.Sprintf(" (this broker's name is %q: change the request, or the setting name)", r.node.Name)
	}
	return nil, noSuchBean(text)
}

func noSuchAttribute(name string) error {
	return &exception{http.StatusNotFound, "javax.management.AttributeNotFoundException", "No such attribute: " + name}
}

func (r *registry) readOne(name objectName, wanted attributeList, ignoreErrors bool) (any, error) {
	beans, err := r.findSome(name)
	if err != nil {
		return nil, err
	}
	all, err := beans[0].values(wanted.names)
	if err != nil || wanted.IsZero() {
		return all, err
	}
	picked := attributes{}
	for _, attribute := range wanted.names {
		value, ok := all[attribute]
		switch {
		case ok && wanted.bare:
			return value, nil
		case ok:
			picked[attribute] = value
		case ignoreErrors && !wanted.bare:
			picked[attribute] = "ERROR: No such attribute: " + attribute
		default:
			return nil, noSuchAttribute(attribute)
		}
	}
	return picked, nil
}

// readAll leaves out the attributes that a bean lacks, and the beans that lack them all.
func (r *registry) readAll(pattern objectName, wanted []string, canonical bool) (attributes, error) {
	beans, err := r.findSome(pattern)
	if err != nil {
		return nil, err
	}
	byName := attributes{}
	for _, b := range beans {
		all, err := b.values(wanted)
		if err != nil {
			return nil, err
		}
		picked := all
		if len(wanted) > 0 {
			picked = attributes{}
		}
		for _, attribute := range wanted {
			if value, ok := all[attribute]; ok {
				picked[attribute] = value
			}
		}
		if len(picked) == 0 {
			continue
		}
		name, err := r.format(b.name, canonical)
		if err = cmp.Or(err, r.spend(attributeBytes*len(picked))); err != nil {
			return nil, err
		}
		byName[name] = picked
	}
	if len(byName) == 0 {
		return nil, badRequest("No matching attributes %v found on MBeans %s", wanted, pattern.format(false))
	}
	return byName, nil
}

// descend follows a request's inner path into a value. A "*" keeps its level.
func descend(value any, path string) (any, error) {
	if path == "" {
		return value, nil
	}
	step, rest := cutSegment(path)
	switch v := value.(type) {
	case attributes:
		if inner, ok := v[step]; ok {
			return descend(inner, rest)
		}
		if step == "*" {
			kept := attributes{}
			for key, inner := range v {
				if inner, err := descend(inner, rest); err == nil {
					kept[key] = inner
				}
			}
			return kept, nil
		}
	case []any:
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(v) {
			return descend(v[i], rest)
		}
		if step == "*" {
			kept := []any{}
			for _, inner := range v {
				if inner, err := descend(inner, rest); err == nil {
					kept = append(kept, inner)
				}
			}
			return kept, nil
		}
	}
	return nil, noSuchAttribute(step)
}
