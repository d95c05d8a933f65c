# From the top of the repository:
#
#   docker build -f deploy/Dockerfile -t cgstat-exporter .
#
# To use a binary that `deploy/build-static DIR/static` made, add `--build-context build=DIR`.

FROM rust:1.95-bookworm AS build
COPY . /src
RUN /src/deploy/build-static /static

FROM scratch
COPY --from=build /static/bin/cgstat-exporter /
COPY LICENSE-APACHE LICENSE-MIT /
# The user stays root, who owns the runtimes' files. No capability is needed.
EXPOSE 8080
HEALTHCHECK CMD ["/cgstat-exporter", "--healthcheck"]
ENTRYPOINT ["/cgstat-exporter"]
