# From the repository's top folder: docker build -f deploy/Dockerfile -t statemill .

# `statemill schemas fetch` runs providers. If a provider is not statically linked, set BASE to an image with a C library.
ARG BASE=scratch

FROM --platform=$BUILDPLATFORM docker.io/library/golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -tags disable_grpc_modules -trimpath -ldflags '-s -w' -o /out/bin/ ./cmd/statemill \
 && for stage in ingest render publish index; do ln -s statemill /out/bin/$stage; done \
 && mkdir /out/empty

FROM $BASE
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/bin/ /usr/local/bin/
# Large states are spooled in /tmp. /data is for `statemill serve`.
COPY --from=build --chown=65532:65532 /out/empty/ /tmp/
COPY --from=build --chown=65532:65532 /out/empty/ /data/
ENV PATH=/usr/local/bin HOME=/tmp STATEMILL_DATA_DIR=/data STATEMILL_LISTEN=:8480
USER 65532:65532
EXPOSE 8480
ENTRYPOINT ["statemill"]
CMD ["serve"]
