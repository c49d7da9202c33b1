FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=devel
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=${VERSION}" -o /out/bin/merger ./cmd/merger \
    && mkdir -p /out/home/data /out/home/.cache /out/home/tmp

# The binary is static and holds its own time zones, so the image needs only the authorities for TLS beside it.
FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/bin/merger /merger
COPY --from=build --chown=65532:65532 /out/home /home/merger
USER 65532:65532
ENV HOME=/home/merger TMPDIR=/home/merger/tmp
WORKDIR /home/merger/data
ENTRYPOINT ["/merger"]
CMD ["--help"]
