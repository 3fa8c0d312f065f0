// Otel traces a message from its send to its handler with OpenTelemetry, and prints the spans.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/server"
)

// tracing returns hooks that make a span of each send and each call of a handler. The trace context
// travels in the message's properties.
func tracing(tracer trace.Tracer, propagator propagation.TextMapPropagator) keelmq.Hooks {
	return keelmq.Hooks{
		Send: func(ctx context.Context, to keelmq.Destination, m *keelmq.Message) func(error) {
			ctx, span := tracer.Start(ctx, "send "+to.Name(), trace.WithSpanKind(trace.SpanKindProducer),
				trace.WithAttributes(attribute.String("messaging.destination.name", to.Name())))
			headers := propagation.MapCarrier{}
			propagator.Inject(ctx, headers)
			for name, value := range headers {
				m.Properties[name] = value
			}
			return ender(span)
		},
		Handle: func(ctx context.Context, messages []*keelmq.Message) (context.Context, func(error)) {
			var links []trace.Link
			for _, m := range messages {
				headers := propagation.MapCarrier{}
				for _, name := range propagator.Fields() {
					headers[name], _ = m.Properties[name].(string)
				}
				sender := propagator.Extract(ctx, headers)
				if links = append(links, trace.LinkFromContext(sender)); len(messages) == 1 {
					ctx = sender // only for one message: a batch has many senders, so its span only links to them
				}
			}
			ctx, span := tracer.Start(ctx, "process "+messages[0].Destination.Name(), trace.WithSpanKind(trace.SpanKindConsumer),
				trace.WithLinks(links...), trace.WithAttributes(attribute.Int("messaging.batch.message_count", len(messages))))
			return ctx, ender(span)
		},
	}
}

func ender(span trace.Span) func(error) {
	return func(err error) {
		if err != nil {
			span.RecordError(err)
			span.SetStatus(codes.Error, err.Error())
		}
		span.End()
	}
}

// exchange sends and receives one message, and returns the spans that were recorded.
func exchange(ctx context.Context, url string) ([]sdktrace.ReadOnlySpan, error) {
	spans := tracetest.NewSpanRecorder() // in place of an exporter
	tracer := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)).Tracer("orders")
	client, err := keelmq.New(url, keelmq.WithHooks(tracing(tracer, propagation.TraceContext{})))
	if err != nil {
		return nil, err
	}
	orders := keelmq.Queue("orders")
	if err = client.Send(ctx, orders, keelmq.Text("hello")); err == nil {
		err = client.Receive(ctx, orders, func(context.Context, *keelmq.Message) error { return nil })
	}
	return spans.Ended(), errors.Join(err, client.Close())
}

func main() {
	dir, err := os.MkdirTemp("", "keelmq-example")
	if err != nil {
		log.Fatal(err)
	}
	broker, err := server.Start(context.Background(), server.Config{DataDir: dir, OpenWire: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		log.Fatal(err)
	}
	spans, err := exchange(context.Background(), "tcp://"+broker.OpenWireAddr())
	if err = errors.Join(err, broker.Close(), os.RemoveAll(dir)); err != nil {
		log.Fatal(err)
	}
	for _, span := range spans {
		fmt.Printf("%-14s trace %s span %s parent %s\n",
			span.Name(), span.SpanContext().TraceID(), span.SpanContext().SpanID(), span.Parent().SpanID())
	}
}
