# Builds the images from Debian's packages and local binaries, and leaves in $work what a node boots.

# Prints its log only if it fails.
quietly() { "$@" >"$work/build.log" 2>&1 || { cat "$work/build.log" >&2; return 1; }; }
builder() {
  quietly buildah --root "$cache/cluster/images" --runroot "$work/buildah" "$@"
}
build() { builder bud --layers --isolation chroot --pull=never "$@"; }

say "building the images"
debian=$cache/cluster/debian.tar
if [[ ! -f $debian ]]; then
  quietly mmdebstrap --variant=apt --format=tar --dpkgopt='path-exclude=/usr/share/'{doc,info,locale,man}'/*' \
    bookworm "$work/debian.tar"
  builder from --name debian scratch
  builder add debian "$work/debian.tar" /
  builder config --env PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin debian
  builder commit --rm debian docker.io/library/debian:bookworm-slim
  mv "$work/debian.tar" "$debian"
fi

# These stand in for the two stages of the Containerfile that need a registry.
install -Ds "$RECONVOY_BINARIES/reconvoy" -t "$work/build/src/target/release"
install -D "$(command -v helm)" -t "$work/helm/helm"
install -Dm644 /etc/ssl/certs/ca-certificates.crt -t "$work/helm/etc/ssl/certs"
build --build-context build="$work/build" --build-context helm="$work/helm" -t reconvoy -f "$here/../Containerfile" "$here"
install -Ds "$(command -v kube-proxy)" "$RECONVOY_BINARIES/traffic" -t "$work/tools"
build --target tools -t tools -f "$here/Containerfile" "$work/tools"

for pair in reconvoy=localhost/reconvoy:local tools=localhost/tools:local tools=registry.k8s.io/kube-proxy:v$kubernetes; do
  builder push --disable-compression "${pair%=*}" "oci:$work/oci:${pair#*=}"
done

# A node has no disk. Its root is a cached archive, and then one of what changes.
root=$cache/cluster/root-$(sha256sum <"$here/Containerfile" | cut -c1-16)
if [[ ! -f $root.cpio ]]; then
  build --target node --output "type=local,dest=$work/root" -f "$here/Containerfile" "$here"
  rm -f "$cache"/cluster/root-*
  mv "$work"/root/boot/vmlinuz-* "$root.kernel"
  (cd "$work/root" && find . | cpio --quiet -o -H newc) >"$work/root.cpio"
  mv "$work/root.cpio" "$root.cpio"
fi
cp -r "$here/node" "$work/node"
install -D "$(command -v kubelet)" -t "$work/node/usr/local/bin"
tar -C "$work/oci" -cf "$work/node/images.tar" .
cp "$root.kernel" "$work/kernel"
(cat "$root.cpio" && cd "$work/node" && find . | cpio --quiet -o -H newc) >"$work/common.cpio"
rm -rf "${work:?}"/{build,helm,tools,oci,root,node}
