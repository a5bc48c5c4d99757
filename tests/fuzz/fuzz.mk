# `make fuzz` runs each parser of ours under libFuzzer; `ONLY=sacct` chooses. A finding is saved in target/fuzz.

FUZZ_SECONDS ?= 180
FUZZ_FLAGS = --cfg fuzzing -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3 \
	-Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
	-Cllvm-args=-sanitizer-coverage-trace-compares
# Naming the target keeps those flags from build scripts.
FUZZ_HOST = $(shell rustc --print host-tuple)

.PHONY: fuzz fuzz-build

# From the product's lock file, so that the same dependencies are fuzzed.
fuzz-build:
	@scripts/packages g++
	cp Cargo.lock tests/fuzz/
	RUSTFLAGS='$(FUZZ_FLAGS)' $(CARGO) build --examples --manifest-path tests/fuzz/Cargo.toml --target $(FUZZ_HOST) --target-dir target/fuzz

fuzz: fuzz-build
	for name in $(or $(ONLY),$(notdir $(wildcard tests/fuzz/seeds/*))); do \
		mkdir -p target/fuzz/corpus/$$name && \
		target/fuzz/$(FUZZ_HOST)/debug/examples/$$name -max_total_time=$(FUZZ_SECONDS) -timeout=10 \
			-artifact_prefix=target/fuzz/$$name- target/fuzz/corpus/$$name tests/fuzz/seeds/$$name || exit; done
