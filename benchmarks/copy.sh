# Sourced by the scripts beside it.

# copy_of COMMIT NAME [TAR FLAGS] unpacks a commit under the target folder, and prints where. A copy builds
# into a target folder of its own, since cargo would take its crates for those of the checkout.
copy_of() {
  local root copy
  root=$(git rev-parse --show-toplevel)
  copy=$(realpath -m "${CARGO_TARGET_DIR:-$root/target}/copies/$2")
  rm -rf "$copy/source" && mkdir -p "$copy/source"
  git -C "$root" archive "$1" | tar -x "${@:3}" -C "$copy/source"
  echo "$copy"
}

# Builds a copy's `reconvoy`, and prints its path.
build_copy() {
  cargo build -q --release -p reconvoy-cli --manifest-path "$1/source/Cargo.toml" --target-dir "$1/target" &&
    echo "$1/target/release/reconvoy"
}
