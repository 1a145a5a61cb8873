#!/bin/sh
# Builds one static binary for Linux: build-static.sh OUTPUT [--release]
#
# Only the final link differs from an ordinary build. It needs glibc 2.34 or later, which has its
# DNS resolver built in; an older one would look for shared libraries at run time.
set -eu
output=${1:?usage: build-static.sh OUTPUT [--release]}
shift
export RUNWARDEN_REQUIRE_REGO=1
cargo rustc --locked --manifest-path "$(dirname "$0")/../host/Cargo.toml" --bin runwarden "$@" \
  -- -C target-feature=+crt-static --emit "link=$output"
