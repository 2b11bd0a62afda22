# The operator's image, for `reconvoy manifests --image`:
#   docker build -f Containerfile -t reconvoy:0.1.0 .

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package reconvoy-cli

FROM rust:1.95-bookworm AS helm
ARG HELM_VERSION=4.2.0
ARG HELM_SHA256_AMD64=97dbeb971be4ac4b27e3839976d9564c0fb35c6f3b1da89dd1e292d236af4096
ARG HELM_SHA256_ARM64=1f8de130dfbd04de64978e7b852a7a547be1404956a366608276d2520b678670
WORKDIR /helm
RUN set -eu; \
    arch=$(dpkg --print-architecture); \
    case $arch in \
      amd64) sum=$HELM_SHA256_AMD64 ;; \
      arm64) sum=$HELM_SHA256_ARM64 ;; \
      *) echo "there is no checksum of Helm for $arch" >&2; exit 1 ;; \
    esac; \
    curl -fsSL -o helm.tar.gz "https://get.helm.sh/helm-v$HELM_VERSION-linux-$arch.tar.gz"; \
    echo "$sum  helm.tar.gz" | sha256sum --check; \
    tar -xzf helm.tar.gz --no-same-owner --strip-components=1 "linux-$arch/helm"

# The operator runs Helm through sh, so the image needs a shell.
FROM debian:bookworm-slim
# With these, the pods that it runs on nodes read and remove kube-proxy's rules.
RUN apt-get update && apt-get install -y --no-install-recommends iproute2 ipset iptables ipvsadm nftables \
    && rm -rf /var/lib/apt/lists/*
COPY --from=helm /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=helm /helm/helm /usr/local/bin/
COPY --from=build /src/target/release/reconvoy /usr/local/bin/
# Helm caches under HOME, and /tmp is the only folder that the Deployment lets it write.
ENV HOME=/tmp
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/reconvoy"]
CMD ["operator"]
