# The image from the tarballs of deploy/package, for any of their architectures, with no compiler:
#
#   docker build -f deploy/packaging/Dockerfile --platform linux/arm64 -t cgstat-exporter DIR
#
# It runs as the image of deploy/Dockerfile does.

FROM scratch AS unpacked
ARG TARGETARCH TARGETVARIANT
ADD cgstat-exporter-*-linux-$TARGETARCH$TARGETVARIANT.tar.gz /

FROM scratch
COPY --from=unpacked /*/bin/cgstat-exporter /*/share/doc/cgstat-exporter/LICENSE-* /
EXPOSE 8080
HEALTHCHECK CMD ["/cgstat-exporter", "--healthcheck"]
ENTRYPOINT ["/cgstat-exporter"]
