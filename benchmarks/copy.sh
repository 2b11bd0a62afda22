# Sourced by the scripts beside it.

# Unpacks a commit into a folder under the target folder, and prints where. A copy builds into a
# target folder of its own, since cargo would take its crates for those of the checkout.
copy_of() {
  local root copy
  root=$(git rev-parse --show-toplevel)
  copy=$(realpath -m "${CARGO_TARGET_DIR:-$root/target}/copies/$2")
  rm -rf "$copy/source" && mkdir -p "$copy/source"
  git -C "$root" archive "$1" | tar -xm -C "$copy/source"
  echo "$copy"
}

# Builds a copy's `reconvoy` with the settings of the profile `quick`, and prints its path.
build_copy() {
  CARGO_PROFILE_RELEASE_LTO=false CARGO_PROFILE_RELEASE_CODEGEN_UNITS=16 \
    cargo build -q --release -p reconvoy-cli --manifest-path "$1/source/Cargo.toml" --target-dir "$1/target" &&
    echo "$1/target/release/reconvoy"
}
