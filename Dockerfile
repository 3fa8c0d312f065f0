# This file has not been built by the project. See docs/install.md.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags '-s -w' -o /keelmq ./cmd/keelmq && mkdir /data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /keelmq /usr/bin/keelmq
COPY --from=build --chown=65532:65532 /data /data
USER 65532:65532
# On every interface, the broker starts only with users or with --anonymous.
ENV KEELMQ_DATA=/data KEELMQ_DEFAULT_HOST=0.0.0.0
VOLUME /data
EXPOSE 61616 61613 5672 1883 8161
ENTRYPOINT ["/usr/bin/keelmq"]
CMD ["serve"]
