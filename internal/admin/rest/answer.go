package rest

import (
	"bytes"
	"encoding/base64"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
)

// answer is a message as an HTTP response.
type answer struct {
	header http.Header
	// headerLines and headerBytes count what the message has put in the header.
	headerLines, headerBytes int
	content                  []byte
}

const (
	plainText = "text/plain; charset=utf-8"
	// A client that refuses an answer has lost its message. Python refuses more than 100 headers, and Node.js more than 16 KiB.
	maxHeaderLines = 90
	maxHeaderBytes = 15 << 10
)

func newAnswer(c Caller, d *model.Delivery, p parameters) (*answer, error) {
	m, a := d.Message, &answer{header: http.Header{}}
	if a.addHeaders(d); a.headerLines > maxHeaderLines || a.headerBytes > maxHeaderBytes {
		return nil, model.Refuse(model.Refused, "message %.200s needs %d HTTP headers of %d bytes, and the limits are %d and %d: receive it with another client",
			m.ID, a.headerLines, a.headerBytes, maxHeaderLines, maxHeaderBytes)
	}
	var err error
	if a.content, err = c.Content(m); err != nil {
		return nil, err
	}
	a.header.Set("Content-Type", contentType(m.Body, a.content, p))
	a.header.Set("Content-Length", strconv.Itoa(len(a.content)))
	// The body is a sender's text on the console's origin, and a browser would show XML as a page.
	a.header.Set("Content-Disposition", "attachment")
	a.header.Set("Content-Security-Policy", "sandbox; default-src 'none'; frame-ancestors 'none'")
	return a, nil
}

// write returns nil once the system has taken the whole answer.
func (a *answer) write(w http.ResponseWriter) error {
	maps.Copy(w.Header(), a.header)
	if _, err := w.Write(a.content); err != nil {
		return err
	}
	return http.NewResponseController(w).Flush()
}

func contentType(kind model.BodyKind, content []byte, p parameters) string {
	switch {
	case strings.EqualFold(p.Get("xml"), "true"):
		return "application/xml"
	case strings.EqualFold(p.Get("json"), "true"), kind == model.MapBody, kind == model.StreamBody:
		return "application/json"
	case kind == model.BytesBody, kind == model.ObjectBody:
		return "application/octet-stream"
	case bytes.HasPrefix(content, []byte("<")):
		return "application/xml; charset=utf-8"
	}
	return plainText
}

func (a *answer) addHeaders(d *model.Delivery) {
	m := d.Message
	own := map[string]string{
		"destination": d.Destination.String(), "id": m.ID.String(),
		"JMSCorrelationID": m.CorrelationID, "JMSType": m.Type, "JMSReplyTo": m.ReplyTo.String(), "JMSXGroupID": m.GroupID, "JMSXUserID": m.UserID,
		"JMSXGroupSeq": "", "JMSXDeliveryCount": "",
	}
	if m.GroupSequence != 0 {
		own["JMSXGroupSeq"] = strconv.Itoa(int(m.GroupSequence))
	}
	if d.Redeliveries > 0 {
		own["JMSXDeliveryCount"] = strconv.Itoa(int(d.Redeliveries) + 1)
	}
	taken := slices.Clone(httpWords)
	for name, value := range own {
		if taken = append(taken, strings.ToLower(name)); value != "" {
			a.add(name, value)
		}
	}
	properties, _ := primitive.DecodeMap(m.Properties) // validated on arrival
	for name, value := range properties {
		text, ok := value.JavaText()
		if value.Kind() == primitive.KindBytes {
			text, ok = base64.StdEncoding.EncodeToString(value.Bytes()), true
		}
		if lower := strings.ToLower(name); !plainName.MatchString(name) || slices.Contains(taken, lower) || strings.HasPrefix(lower, propertyPrefix) {
			name = propertyPrefix + strings.ReplaceAll(url.QueryEscape(name), "+", "%20")
		}
		if ok {
			a.add(name, text)
		}
	}
}

// A sender must not be able to set a header that browsers and proxies obey, such as Set-Cookie or Refresh. Those have a hyphen,
// which JMS does not allow in a property's name, or are in httpWords. A property with such a name gets propertyPrefix.
var (
	plainName = regexp.MustCompile(`^[\w.$]+$`)
	httpWords = strings.Fields(`age allow connection date etag expires link location nel p3p pragma refresh server
		sourcemap te trailer upgrade uri vary via warning`)
)

const propertyPrefix = "property."

// add keeps the letter case of the name. A value with a control character, which HTTP cannot carry, is encoded as RFC 2047 says.
func (a *answer) add(name, value string) {
	if strings.ContainsFunc(value, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }) {
		value = mime.BEncoding.Encode("utf-8", value)
	}
	a.header[name] = []string{value}
	a.headerLines++
	a.headerBytes += len(name) + len(value) + len(": \r\n")
}
