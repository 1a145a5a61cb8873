#!/usr/bin/env bash
# Stands in for rustc under `./dev fuzz`: it adds coverage to the product's crates, and links libFuzzer
# from the prefix in LIBFUZZER_PREFIX. Cargo uses it only for the workspace, so no dependency is built again.
set -euo pipefail

case ${CARGO_CRATE_NAME:-} in
  runwarden | runwarden_policies | runwarden_sdk) ;;
  *) exec "$@" ;;
esac

libraries=$LIBFUZZER_PREFIX/lib
# The interceptors show libFuzzer the strings that an input is compared with.
link=(
  "-Wl,--whole-archive" "$libraries"/clang/*/lib/linux/libclang_rt.fuzzer_{interceptors,no_main}-x86_64.a "-Wl,--no-whole-archive"
  "$libraries/libstdc++.so" "-Wl,-rpath,$libraries" "-Wl,--allow-shlib-undefined" -lm -lc
)
coverage=(level=3 inline-8bit-counters pc-table trace-compares)
exec "$@" --cfg fuzzing -Cpasses=sancov-module "${coverage[@]/#/-Cllvm-args=-sanitizer-coverage-}" "${link[@]/#/-Clink-arg=}"
