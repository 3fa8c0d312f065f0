package api

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"
)

// Stream is Raw for an answer of any length, which it hands to consume. The
// client's timeout bounds each wait for data, and not the whole.
func (c *Client) Stream(ctx context.Context, method, path string, consume func(io.Reader) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	d := &diverter{next: c.http.Transport, timeout: c.http.Timeout}
	d.silence = time.AfterFunc(d.timeout, func() { cancel(fmt.Errorf("the broker sent nothing for %v", d.timeout)) })
	defer d.silence.Stop()
	streaming := *c
	streaming.http = &http.Client{Transport: d, CheckRedirect: c.http.CheckRedirect}
	if _, err := streaming.Raw(ctx, method, path, nil); err != nil {
		return err
	}
	if d.body == nil {
		return fmt.Errorf("the answer from %s is not KeelMQ's: check the address", streaming.base)
	}
	defer d.body.Close() //nolint:errcheck // it was only read
	return consume(d)
}

// diverter takes the body of a successful answer, and leaves refusals and redirects to Raw.
type diverter struct {
	next    http.RoundTripper
	timeout time.Duration
	silence *time.Timer
	body    io.ReadCloser
}

func (d *diverter) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := d.next.RoundTrip(request)
	if err != nil || response.StatusCode != http.StatusOK {
		return response, err
	}
	d.body = response.Body
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

func (d *diverter) Read(p []byte) (int, error) {
	d.silence.Reset(d.timeout)
	defer d.silence.Stop()
	return d.body.Read(p)
}
