# `make`, `make test` and `make demo` each install what they lack. See docs/development.md.

CARGO ?= cargo
BUILD_PACKAGES = gcc libc6-dev libclang-dev
CLUSTER_PACKAGES = slurmctld slurmd slurmdbd slurm-client munge mariadb-server iproute2 util-linux mount tzdata
TEST_PACKAGES = $(CLUSTER_PACKAGES) binutils strace valgrind sqlite3 chromium curl prometheus

# Begins each recipe that needs Slurm's headers.
WITH_SLURM = SLURM_SRC=$(if $(SLURM_SRC),"$(abspath $(SLURM_SRC))",$$(scripts/slurm-source)) && export SLURM_SRC &&
# Tests use the files that ship. A private cluster needs namespaces of its own, and so root.
RUN = BURSAR_BUILD=$(CURDIR)/target/release $(CARGO) $(if $(filter 0,$(shell id -u)),,--config "target.'cfg(all())'.runner='sudo -E'")

.PHONY: all test soak demo bench lint

all:
	@scripts/packages $(BUILD_PACKAGES)
	$(WITH_SLURM) $(CARGO) build --locked --release

# Most tests wait for Slurm, so more run at once than there are cores.
test:
	@scripts/packages $(TEST_PACKAGES)
	@$(MAKE) --no-print-directory all
	$(WITH_SLURM) $(RUN) test --locked --lib --test suite -- --test-threads=5 $$(command -v scrontab >/dev/null && echo --include-ignored) $(ONLY)

# The tests that can be made longer, at their full length.
soak:
	@BURSAR_CRASHES=100 BURSAR_JOBS=1000000 BURSAR_SEEDS=100 $(MAKE) --no-print-directory test \
		ONLY='--nocapture crashes_at_random memory_stays_flat simple_model'

demo:
	@scripts/packages $(CLUSTER_PACKAGES)
	@$(MAKE) --no-print-directory all
	$(WITH_SLURM) $(RUN) test --locked --test demo

bench:
	@scripts/packages $(CLUSTER_PACKAGES) gzip libslurm-dev sqlite3
	@$(MAKE) --no-print-directory all
	$(WITH_SLURM) $(RUN) test --locked --test bench -- $(ONLY)

lint:
	@scripts/packages $(BUILD_PACKAGES) shellcheck
	$(CARGO) fmt --check
	SLURM_SRC= $(CARGO) check --locked
	$(WITH_SLURM) $(CARGO) clippy --locked --all-targets --test demo --test bench -- -D warnings
	$(WITH_SLURM) $(CARGO) clippy --locked --lib -- --cfg fuzzing -D warnings
	$(WITH_SLURM) for file in $$(git ls-files '*.c'); do \
		$(CC) -c -o /dev/null -O2 -Wall -Wextra -Werror -D_GNU_SOURCE -Iinclude -isystem "$$SLURM_SRC" "$$file" || exit; done
	git grep -lE '^#!.*(/| )(ba)?sh$$' -- ':!*.md' ':!*.rs' | xargs shellcheck -x

include packaging/packaging.mk fuzz/fuzz.mk
