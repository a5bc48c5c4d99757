# Installing, packages, and the checks that are too long for `make test`. See docs/install.md and docs/releases.md.

.PHONY: install uninstall deb rpm test-deb test-rpm test-releases test-stub test-coldfront test-upgrade

# BUILD names a folder that has the built files already. Behind sudo there is seldom a cargo, so `make` comes first.
BUILT = $(or $(BUILD),$(OUT))
BUILD_FIRST = $(if $(BUILD)$(SUDO_USER),,all)
PLACES = DESTDIR="$(DESTDIR)" PREFIX="$(PREFIX)" PLUGINDIR="$(PLUGINDIR)"
# The Debian releases whose Slurm `make test-releases` tries, besides this machine's.
SUITES = trixie

install: $(BUILD_FIRST)
	$(PLACES) packaging/install "$(BUILT)" command plugin

uninstall:
	$(PLACES) packaging/uninstall

deb: $(BUILD_FIRST)
	@scripts/packages dpkg-dev
	PLUGINDIR="$(PLUGINDIR)" packaging/deb/build "$(BUILT)"

rpm: $(BUILD_FIRST)
	@scripts/packages rpm
	PLUGINDIR="$(PLUGINDIR)" packaging/rpm/build "$(BUILT)"

# The upgrade starts from the packages of this commit. RELEASED_BUILD names a folder in which it is built already.
RELEASED = 30180c1
target/released/target/debian:
	rm -rf target/released && mkdir -p target/released
	git archive $(RELEASED) | tar -x -C target/released
	$(WITH_SLURM) $(MAKE) -C target/released deb SLURM_SRC="$$SLURM_SRC" BUILD="$(abspath $(RELEASED_BUILD))"

test-deb: deb target/released/target/debian
	rm -rf target/slurm-headers && mkdir target/slurm-headers
	$(WITH_SLURM) cd "$$SLURM_SRC" && find . -name '*.h' -exec cp --parents -t "$(CURDIR)/target/slurm-headers" {} +
	scripts/in-root --fresh deb $$(. /etc/os-release && echo $$VERSION_CODENAME) tests/suite/installation/deb.sh

test-rpm: rpm
	tests/suite/installation/rpm.sh

# These two run the tests in `on_request`, which need something that takes minutes to get.
ON_REQUEST = $(SHIPPED) $(RELEASE_TEST) --test suite -- --ignored --nocapture on_request::

COLDFRONT_PLUGIN = packaging/coldfront
test-coldfront: all
	@scripts/packages $(CLUSTER_PACKAGES) python3-venv
	python3 -m venv target/coldfront
	target/coldfront/bin/pip install --quiet --disable-pip-version-check ./$(COLDFRONT_PLUGIN)
	$(WITH_SLURM) COLDFRONT=$(CURDIR)/target/coldfront $(ON_REQUEST)coldfront

test-upgrade: all $(if $(RELEASED_BUILD),,target/released/target/debian)
	@scripts/packages $(CLUSTER_PACKAGES) sqlite3
	$(WITH_SLURM) RELEASED_BUILD=$(abspath $(or $(RELEASED_BUILD),target/released/target/release)) $(ON_REQUEST)upgrade

test-releases: test
	for suite in $(SUITES); do scripts/in-root $$suite $$suite make demo test ONLY="$(ONLY)" || exit; done

# The tests compile the shim for each tree, and all use the one library that cargo has built.
test-stub:
	$(if $(TREES),,$(error Name configured Slurm source trees: make test-stub TREES="/src/slurm-23.02.8 /src/slurm-25.05.3"))
	@scripts/packages $(BUILD_PACKAGES) $(STUB_PACKAGES)
	@failed=; for tree in $(abspath $(TREES)); do \
		echo "==> $$tree"; \
		SLURM_SRC=$$tree $(RELEASE_TEST) --test suite -- stub || failed="$$failed $$tree"; done; \
	[ -z "$$failed" ] || { echo "Failed with:$$failed" >&2; exit 1; }
