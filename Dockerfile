FROM debian:bookworm-slim AS build
COPY . /source
RUN cp "$(/source/scripts/package)" /sandfleet.deb

FROM debian:bookworm-slim
# Local sandboxes see this image's /usr. A daemon whose sandboxes are all pods needs none of these.
ARG RUNTIMES="esbuild nodejs python3-ipython python3-matplotlib python3-numpy python3-pandas"
COPY --from=build /sandfleet.deb /
RUN apt-get update \
 && apt-get install --yes --no-install-recommends /sandfleet.deb $RUNTIMES \
 && rm -rf /sandfleet.deb /var/lib/apt/lists/*
ENV SANDFLEET_DATA_DIR=/var/lib/sandfleet
VOLUME /var/lib/sandfleet
EXPOSE 7411
# As the container's first process, the daemon has the worker save the sandboxes' files before it exits on SIGTERM.
ENTRYPOINT ["sandfleet"]
CMD ["serve", "--listen", "0.0.0.0:7411", "--config", "/etc/sandfleet/sandfleet.toml"]
