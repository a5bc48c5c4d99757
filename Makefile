# `make`, `make test` and `make demo` each install what they lack. See docs/development.md.

CARGO ?= cargo
BUILD_PACKAGES = gcc libc6-dev libclang-dev
SLURM_PACKAGES = $(if $(SLURM_PREFIX),,slurmctld slurmd slurmdbd slurm-client slurm-wlm-jwt-plugin)
CLUSTER_PACKAGES = $(SLURM_PACKAGES) munge mariadb-server iproute2 util-linux mount tzdata
STUB_PACKAGES = binutils strace valgrind sqlite3
TEST_PACKAGES = $(CLUSTER_PACKAGES) $(STUB_PACKAGES) ansible-core bsdutils chromium curl openssl prometheus socat

ifneq ($(SLURM_PREFIX),)
$(if $(SLURM_SRC),,$(error SLURM_PREFIX needs SLURM_SRC, the configured tree that this Slurm was built from))
override SLURM_PREFIX := $(abspath $(SLURM_PREFIX))
export SLURM_PREFIX
endif

OUT = target/release
RUST_INPUTS = $(shell find Cargo.toml Cargo.lock .cargo build.rs include src askama.toml -path src/plugin/ffi/shim -prune -o -type f -print)

# This begins each recipe that needs Slurm's headers.
WITH_SLURM = SLURM_SRC=$(if $(SLURM_SRC),"$(abspath $(SLURM_SRC))",$$(scripts/slurm-source)) && export SLURM_SRC &&
# A private cluster needs namespaces of its own, and so root.
SUDO = $(if $(filter 0,$(shell id -u)),,sudo)
CARGO_TEST = $(CARGO) $(if $(SUDO),--config "target.'cfg(all())'.runner='sudo -E'") test --locked
RELEASE_TEST = RUSTC_WRAPPER=$(CURDIR)/scripts/rustc-for-tests $(CARGO_TEST) --release
# Tests and benchmarks use the files that ship.
SHIPPED = BURSAR_BUILD=$(CURDIR)/$(OUT)
HAS_SCRONTAB = $(if $(SLURM_PREFIX),test -x "$(SLURM_PREFIX)/bin/scrontab",command -v scrontab >/dev/null)

.PHONY: all test soak demo bench lint missing-files

# The shim takes two seconds, so it is compiled each time.
all: $(OUT)/rust.stamp
	@mkdir -p $(OUT)/plugins
	@install -C -m 644 $(OUT)/libbursar.so $(OUT)/plugins/
	$(WITH_SLURM) scripts/build-shim "$$SLURM_SRC" $(OUT)/plugins

# Cargo is called only after a change, so a build for another Slurm does not need it.
# The stamp has the time at which the build began, so that an edit made during the build counts as a change.
$(OUT)/rust.stamp: $(RUST_INPUTS) $(if $(and $(wildcard $(OUT)/bursar),$(wildcard $(OUT)/libbursar.so)),,missing-files)
ifeq ($(shell command -v $(firstword $(CARGO))),)
	@test -f $(OUT)/libbursar.so || { echo "There is no cargo. Install Rust 1.93 or later." >&2; exit 1; }
	@echo "There is no cargo, so the Rust in $(OUT) is used as it is." >&2
else
	@scripts/packages $(BUILD_PACKAGES)
	@mkdir -p $(OUT) && touch $@.new
	@scripts/progress "Building bursar for release" $(CARGO) build --locked --release
	@mv $@.new $@
endif

# Most tests wait for Slurm, so more run at once than there are cores.
THREADS = 5
test:
	@scripts/packages $(BUILD_PACKAGES) $(TEST_PACKAGES)
	@$(MAKE) --no-print-directory all
	$(WITH_SLURM) $(SHIPPED) $(RELEASE_TEST) --lib --test suite -- --test-threads=$(THREADS) $$($(HAS_SCRONTAB) && echo --include-ignored) --skip on_request:: $(ONLY)

# These are the tests that can be made longer, at their full length.
soak:
	@BURSAR_CRASHES=100 BURSAR_JOBS=1000000 BURSAR_SEEDS=100 BURSAR_REQUESTS=5000 $(MAKE) --no-print-directory test \
		ONLY='--nocapture crashes_at_random memory_stays_flat simple_model the_same_sums generated_requests like_its_twin no_history_overdraws'

# The demo uses cargo's unoptimised build, which is also the one for editing and testing. Slurm is fetched meanwhile.
demo:
	@$(SUDO) true
	@scripts/packages $(BUILD_PACKAGES)
	@{ scripts/packages $(CLUSTER_PACKAGES) && $(WITH_SLURM) true; } & \
	scripts/progress "Step 1 of 2, building bursar" $(CARGO) test --locked --test demo --no-run; built=$$?; \
	wait $$! && exit $$built
	@echo "==> Step 2 of 2, running the demo" >&2
	@$(WITH_SLURM) $(CARGO_TEST) --quiet --test demo

bench:
	@scripts/packages $(CLUSTER_PACKAGES) gzip libslurm-dev sqlite3 time
	@$(MAKE) --no-print-directory all
	$(WITH_SLURM) $(SHIPPED) $(RELEASE_TEST) --test bench -- $(ONLY)

# With --release, clippy uses the macros and the C libraries that `make` has compiled. imports.c is checked by build.rs.
lint:
	@scripts/packages $(BUILD_PACKAGES) shellcheck
	$(CARGO) fmt --check
	$(CARGO) clippy --locked --release --all-targets --test demo --test bench -- -D warnings
	$(CARGO) clippy --locked --release --lib -- --cfg fuzzing -D warnings
	$(WITH_SLURM) for file in $$(git ls-files '*.c' ':!*/imports.c'); do \
		$(CC) -c -o /dev/null -O2 -Wall -Wextra -Werror -D_GNU_SOURCE -DBURSAR_BUILD_ID='""' -Iinclude -isystem "$$SLURM_SRC" "$$file" || exit; done
	@$(MAKE) --no-print-directory $(LINTERS)/bin/mypy
	$(LINTERS)/bin/ruff check --no-cache --config $(COLDFRONT_PLUGIN)/pyproject.toml $$(git ls-files '*.py')
	$(LINTERS)/bin/ruff format --no-cache --check --config $(COLDFRONT_PLUGIN)/pyproject.toml $$(git ls-files '*.py')
	cd $(COLDFRONT_PLUGIN) && $(CURDIR)/$(LINTERS)/bin/mypy --cache-dir $(CURDIR)/target/mypy coldfront_bursar
	git grep -lE '^#!.*(/| )(ba)?sh$$' -- ':!*.md' ':!*.rs' | xargs shellcheck -x -a

LINTERS = target/python-linters
$(LINTERS)/bin/mypy:
	@scripts/packages python3-venv
	python3 -m venv $(LINTERS)
	$(LINTERS)/bin/pip install --quiet --disable-pip-version-check 'ruff~=0.14.0' 'mypy~=1.18.0'

include packaging/packaging.mk tests/fuzz/fuzz.mk
