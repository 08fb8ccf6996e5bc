# The image of examples/syncer: one static binary. From the repository's root:
#   docker build -f Containerfile --build-arg VERSION="$(git describe --always --dirty)" -t IMAGE .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
RUN CGO_ENABLED=0 go build -trimpath -buildvcs=false -ldflags="-s -w -X main.version=$VERSION" -o /syncer ./examples/syncer

FROM scratch
# For a kubeconfig that names no certificate authority.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /syncer /syncer
USER 65532:65532
ENTRYPOINT ["/syncer"]
