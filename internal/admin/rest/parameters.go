package rest

import (
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/keelmq/keelmq/internal/model"
)

// parameters are those of a request's query and form together, as a servlet sees them.
type parameters struct {
	url.Values
	// path is what follows Path and its slash.
	path string
	// content is the request's body, unless that is a form.
	content []byte
}

// fieldsOnly matches a form whose fields all have a plain name and a value.
var fieldsOnly = regexp.MustCompile(`^([\w.$-]+=[^&]*&?)*$`)

func readParameters(r *http.Request, body []byte) (p parameters, err error) {
	p.path, p.content = strings.TrimPrefix(strings.TrimPrefix(r.URL.Path, Path), "/"), body
	text := r.URL.RawQuery
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")) // a type that cannot be read is not a form's
	isForm := mediaType == "application/x-www-form-urlencoded"
	if isForm {
		text, p.content = text+"&"+string(body), nil
	}
	// Go refuses a semicolon, which servlets take as text.
	if p.Values, err = url.ParseQuery(strings.ReplaceAll(text, ";", "%3B")); err != nil {
		return p, invalid("the parameters cannot be read (%v): percent-encode their values, as curl's --data-urlencode does", err)
	}
	// "curl -d" calls anything a form. ActiveMQ would send an empty message, with the text as a property's name.
	if isForm && !p.Has("body") && !fieldsOnly.Match(body) {
		return p, invalid("the request is marked as a form, and has no field body: write body=TEXT, or give a Content-Type such as text/plain")
	}
	for name, values := range p.Values {
		if len(slices.Compact(values)) > 1 {
			return p, invalid("the parameter %.100q is given twice, with different values", name)
		}
	}
	return p, nil
}

// schemeInPath matches "queue://" at the start of a path, from which the server has removed the second slash.
var schemeInPath = regexp.MustCompile(`^(queue|topic):/+`)

// destination returns the name as it was written. Its kind applies unless the name has a prefix.
func (p parameters) destination() (model.Destination, error) {
	d := model.Destination{Kind: model.Topic, Name: p.Get("destination")}
	switch kind := p.Get("type"); {
	case strings.EqualFold(kind, "queue"):
		d.Kind = model.Queue
	case p.Has("type") && !strings.EqualFold(kind, "topic"):
		return d, invalid("type must be queue or topic, not %.100q", kind)
	}
	if d.Name == "" {
		scheme := schemeInPath.FindStringSubmatch(p.path)
		if d.Name = strings.ReplaceAll(schemeInPath.ReplaceAllString(p.path, ""), "/", "."); scheme != nil {
			d.Name = scheme[1] + "://" + d.Name
		}
	}
	if d.Name == "" {
		return d, invalid("name the destination, as in %s/orders?type=queue or %[1]s?destination=queue://orders", Path)
	}
	if name, ok := strings.CutPrefix(d.Name, "channel://"); ok {
		d = model.Destination{Kind: model.Queue, Name: name}
	}
	// The first prefix is also that of the later members of a composite.
	first := model.ParseDestination(model.RespellSTOMP(d.Name), d.Kind)
	if member, _, _ := strings.Cut(first.Name, ","); first.Name == d.Name && strings.Contains(member, "://") {
		return d, invalid("%.100q is not a destination: a prefix must be queue:// or topic://", d.Name)
	}
	d.Kind = first.Kind
	return d, nil
}

func (p parameters) number(name string, fallback, least, most int64) (int64, error) {
	if !p.Has(name) {
		return fallback, nil
	}
	n, err := strconv.ParseInt(p.Get(name), 10, 64)
	if err != nil {
		return 0, invalid("%s must be a whole number, not %.100q", name, p.Get(name))
	}
	if n < least || n > most {
		return 0, invalid("%s must be from %d to %d", name, least, most)
	}
	return n, nil
}
