# hutch's HTTP server, for hutch.connect on macOS and Windows. See docs/install.md.
#   docker build -t hutch -f packaging/container/Dockerfile .
#   docker run --rm -p 127.0.0.1:8080:8080 -e HUTCH_API_KEY hutch
ARG BASE=docker.io/library/debian:13-slim

FROM $BASE AS build
COPY . /source
WORKDIR /source
RUN scripts/install-packages requirements/build.apt
RUN python3 -m venv /opt/hutch && /opt/hutch/bin/pip install --no-cache-dir .

FROM $BASE
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3 ca-certificates tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 hutch
COPY --from=build /opt/hutch /opt/hutch
ENV PATH=/opt/hutch/bin:$PATH
USER 1000
WORKDIR /home/hutch
EXPOSE 8080
# Docker's defaults allow neither user namespaces nor cgroups. Flags after the image's name are added to these.
ENTRYPOINT ["hutch", "serve", "--listen=0.0.0.0:8080", "--isolation=auto", "--allow-no-cgroup"]
