# A base image for `clyde up --on kubernetes`. It holds the version of clyde that you give it, which must be the one you run:
#
#     docker build --file Containerfile --tag YOUR-REGISTRY/clyde:TAG FOLDER
#
# FOLDER is an unpacked release for Linux, or what `make install PREFIX=FOLDER` has filled.
# Start your own image from this one, and add the project's tools as root. docs/kubernetes.md has an example.

# Programs that you built against a newer glibc need a newer base.
ARG BASE=debian:bookworm-slim
FROM ${BASE}
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl git procps \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 clyde
COPY bin/clyde /usr/local/bin/
COPY lib/clyde /usr/local/lib/clyde
ENV HOME=/home/clyde LANG=C.UTF-8 CLYDE_NO_UPDATE_CHECK=1
# Kubernetes can tell only from a number that this is not root.
USER 1000:1000
# A program that cannot run on this base fails the build, and not every pod.
RUN ["clyde", "--version"]
CMD ["clyde", "--version"]
