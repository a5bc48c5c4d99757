# Installing, packages, and the checks that are too long for `make test`. See docs/install.md and docs/releases.md.

.PHONY: install uninstall deb rpm test-deb test-releases test-stub

# BUILD names a folder that has the built files already. Behind sudo there is seldom a cargo, so `make` comes first.
BUILT = $(or $(BUILD),target/release)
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
	$(WITH_SLURM) PLUGINDIR="$(PLUGINDIR)" packaging/deb/build "$(BUILT)"

rpm: $(BUILD_FIRST)
	@scripts/packages rpm
	$(WITH_SLURM) PLUGINDIR="$(PLUGINDIR)" packaging/rpm/build "$(BUILT)"

test-deb: deb
	scripts/in-root --fresh deb $$(. /etc/os-release && echo $$VERSION_CODENAME) tests/suite/installation/deb.sh

test-releases: test
	for suite in $(SUITES); do scripts/in-root $$suite $$suite make demo test ONLY="$(ONLY)" || exit; done

test-stub:
	$(if $(TREES),,$(error Name configured Slurm source trees: make test-stub TREES="/src/slurm-23.02.8 /src/slurm-25.05.3"))
	@failed=; for tree in $(TREES); do $(MAKE) --no-print-directory test ONLY=stub SLURM_SRC=$$tree || failed="$$failed $$tree"; done; \
	[ -z "$$failed" ] || { echo "Failed with:$$failed" >&2; exit 1; }
