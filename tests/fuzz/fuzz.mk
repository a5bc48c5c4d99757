# `make fuzz` runs each parser and each route of ours under libFuzzer; `ONLY=sacct` chooses. A finding is saved in target/fuzz.

FUZZ_SECONDS ?= 180
FUZZ_FLAGS = --cfg fuzzing -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3 \
	-Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
	-Cllvm-args=-sanitizer-coverage-trace-compares
# Naming the target keeps those flags from build scripts.
FUZZ_HOST = $(shell rustc --print host-tuple)

.PHONY: fuzz fuzz-build fuzz-manual

# From the product's lock file, so that the same dependencies are fuzzed.
fuzz-build:
	@scripts/packages g++
	cp Cargo.lock tests/fuzz/
	RUSTFLAGS='$(FUZZ_FLAGS)' $(CARGO) build --examples --manifest-path tests/fuzz/Cargo.toml --target $(FUZZ_HOST) --target-dir target/fuzz

# Each piece of TOML in the manual is a seed too.
fuzz-manual:
	mkdir -p target/fuzz/corpus/policy
	awk '/^```/ { close(file); file = "" } file { print > file } \
		/^```toml/ { file = "target/fuzz/corpus/policy/manual-" NR; print "version = 1\npartition.\"*\".node.cpus = 128" > file }' docs/policy.md docs/rules.md

# The targets that write a ledger are many times faster with their folder in memory.
fuzz: fuzz-build fuzz-manual
	for name in $(or $(ONLY),$(notdir $(wildcard tests/fuzz/seeds/*))); do \
		mkdir -p target/fuzz/corpus/$$name && folder=$$(mktemp -dp /dev/shm) || exit; \
		FUZZ_TARGET=$$name FUZZ_FOLDER=$$folder target/fuzz/$(FUZZ_HOST)/debug/examples/fuzzer -max_total_time=$(FUZZ_SECONDS) \
			-timeout=10 -dict=tests/fuzz/words -artifact_prefix=target/fuzz/$$name- target/fuzz/corpus/$$name tests/fuzz/seeds/$$name; \
		status=$$?; rm -r $$folder; [ $$status = 0 ] || exit $$status; done
