# The image from the tarballs of deploy/package, for any of their architectures, with no compiler:
#
#   docker build -f deploy/packaging/Dockerfile --platform linux/arm64 -t cgstat-exporter DIR
#
# It runs as the image of deploy/Dockerfile does.

FROM scratch AS unpacked
ARG TARGETARCH TARGETVARIANT
ADD cgstat-exporter-*-linux-$TARGETARCH$TARGETVARIANT.tar.gz /

FROM scratch AS gathered
COPY --from=unpacked /*/bin/cgstat-exporter /*/share/doc/cgstat-exporter/LICENSE-* /

# A pattern may match nothing. These names fail the build if DIR lacks the tarball.
FROM scratch
COPY --from=gathered /cgstat-exporter /LICENSE-APACHE /LICENSE-MIT /LICENSE-THIRD-PARTY /
EXPOSE 8080
HEALTHCHECK CMD ["/cgstat-exporter", "--healthcheck"]
ENTRYPOINT ["/cgstat-exporter"]
