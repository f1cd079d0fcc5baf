# Build from the top of the repository:
#
#   docker build -f deploy/Dockerfile -t tenon .

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=devel
RUN make dist PLATFORMS=linux/$TARGETARCH VERSION=$VERSION \
 && mkdir -p /image/opt/tenon /image/tmp && chmod 1777 /image/tmp \
 && tar -xzf dist/*.tar.gz --strip-components=1 -C /image/opt/tenon

FROM scratch
COPY --from=build /image/ /
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
ENV PATH=/opt/tenon TENON_CACHE_DIR=/tmp/tenon
USER 65532:65532
ENTRYPOINT ["/opt/tenon/tenon"]
CMD ["run"]
