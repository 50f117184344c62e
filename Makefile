TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))

# DuckDB's own prebuilt library, which its Node.js package holds. On another platform, or with
# FEATURES=bundled, DuckDB is built from source instead.
DUCKDB_VERSION := 2.0.0-r.1
DUCKDB_SHA512_linux-x64 := 0VdXZQlCnD6oWwJABkp3ihZGBic/6Ora4PQekHv9jwa4Fe2OVcgm0hGtn6yyNGhURVDzZllMITEF98zdo6ussQ==
DUCKDB_SHA512_linux-arm64 := V+oOWVY8qq7t5Uh+j8Hf+iwb4pLx2GsxAso1oGBP7ubf38QN1FGoPclJ8ByZob+ZcLdSDgwlS7QUbMB9pnCi2A==
DUCKDB_SHA512_darwin-arm64 := vay0TmtEaUM7Dm7z1nXlxy2KOcwlY3Xq+wAHRbkuOYmJu//qjcZBT7ijT4qE6m5qGyuLSOiq3w36ShCYApL4yg==
DUCKDB_SHA512_darwin-x64 := mkPKjf7YR6xk8r5nVyHYjbybrQxMW+mfXJwl2otSKi8bireJV+xaOodyxqzP2cqPB95rpIg1owfYjFfUyLi7NQ==
PLATFORM := $(shell uname -sm | tr 'A-Z ' 'a-z-' | sed 's/x86_64/x64/; s/aarch64/arm64/')
FEATURES ?= $(if $(DUCKDB_SHA512_$(PLATFORM)),data,bundled)
export DUCKDB_LIB_DIR := $(TARGET)/duckdb-$(DUCKDB_VERSION)
DUCKDB_LIBRARY := $(if $(filter data,$(FEATURES)),$(DUCKDB_LIB_DIR)/libduckdb.$(if $(filter darwin-%,$(PLATFORM)),dylib,so))

CONDA_CREATE := micromamba create --yes --quiet --override-channels -c conda-forge --prefix
CHECKERS := $(TARGET)/checkers/installed
ACTIONLINT := $(TARGET)/actionlint/bin/actionlint
NODE_TOOLS := $(TARGET)/node/installed
AGENT_SDKS := $(TARGET)/agent-sdks/installed
# Debian has no PowerShell. Where it cannot be had from conda-forge either, its one test is left out.
POWERSHELL := $(if $(shell command -v pwsh),,$(if $(shell command -v micromamba),$(TARGET)/powershell/bin/pwsh))
LEFT_OUT := $(if $(POWERSHELL)$(shell command -v pwsh),,--skip powershell_completes)
MCP_REFERENCE := $(TARGET)/mcp-reference/server-everything@2026.8.31
MCP_CONFORMANCE := $(TARGET)/mcp-conformance/conformance@0.1.16 \
	$(TARGET)/mcp-conformance-next/conformance@0.2.0-alpha.12

PREFIX ?= $(HOME)/.local
# Where `clyde update` looks for newer versions.
SOURCE ?= $(or $(shell test -e .git && git remote get-url origin 2>/dev/null),$(CURDIR))
PROFILE ?= release
BUILT := $(TARGET)/$(PROFILE:dev=debug)
# Not every shell expands the ~ of PREFIX=~/folder.
ROOT := $(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))
COMPLETIONS := clyde.bash:bash-completion/completions/clyde _clyde:zsh/site-functions/_clyde \
	clyde.fish:fish/vendor_completions.d/clyde.fish

.PHONY: build install uninstall clippy test test-tools stress conformance real-model

build: $(DUCKDB_LIBRARY)
	cargo build --locked --profile $(PROFILE) --bins --features $(FEATURES)
	$(if $(DUCKDB_LIBRARY),ln -f "$(DUCKDB_LIBRARY)" "$(BUILT)/")

# Copies the programs in folder $1, and all that goes with them, into the prefix $2. Each program is
# copied under another name and then renamed, so a running clyde keeps working.
define copy_to_prefix
	mkdir -p "$2/bin" "$2/lib/clyde" "$2/share/man/man1"
	cp man/*.1 "$2/share/man/man1/"
	set -e; for pair in $(COMPLETIONS); do \
		to="$2/share/$${pair#*:}"; mkdir -p "$${to%/*}"; cp "completions/$${pair%:*}" "$$to"; done
	set -e; place() { cp "$$1" "$$2.new" && mv -f "$$2.new" "$$2"; }; \
	$(if $(DUCKDB_LIBRARY),place "$(DUCKDB_LIBRARY)" "$2/lib/clyde/$(notdir $(DUCKDB_LIBRARY))";) \
	place "$1/clyde-data" "$2/lib/clyde/clyde-data"; \
	place "$1/clyde" "$2/bin/clyde"
endef

install: build
	$(call copy_to_prefix,$(BUILT),$(ROOT))
	@printf '%s\n' "$(SOURCE)" $$(test -e .git && git rev-parse HEAD) > "$(ROOT)/lib/clyde/source"
	@case ":$$PATH:" in *":$(ROOT)/bin:"*) ;; *) echo "Add $(ROOT)/bin to your PATH to run clyde.";; esac

uninstall:
	rm -rf "$(ROOT)/bin/clyde" "$(ROOT)/lib/clyde"
	for page in man/*.1; do rm -f "$(ROOT)/share/man/man1/$${page#man/}"; done
	for pair in $(COMPLETIONS); do rm -f "$(ROOT)/share/$${pair#*:}"; done

# A release is compiled and linked against this old glibc, so that it runs with any later one.
GLIBC := 2.28
ARCH := $(shell uname -m)
GLIBC_PACKAGE := $(TARGET)/glibc-$(GLIBC)
SYSROOT := $(GLIBC_PACKAGE)/$(ARCH)-conda-linux-gnu/sysroot
# gcc would find this system's start files and libraries first, and its libgcc_s needs a newer glibc.
OLD_GLIBC_FLAGS := --sysroot=$(SYSROOT) -B$(SYSROOT)/usr/lib64 -L$(SYSROOT)/usr/lib64 -Wl,--allow-shlib-undefined

$(SYSROOT):
	$(CONDA_CREATE) "$(GLIBC_PACKAGE)" sysroot_linux-$(ARCH:x86_64=64)=$(GLIBC)

PORTABLE := $(TARGET)/portable/release
.PHONY: portable dist dist-test
portable: $(SYSROOT) $(DUCKDB_LIBRARY)
	CFLAGS="--sysroot=$(SYSROOT)" \
	RUSTFLAGS="$(addprefix -Clink-arg=,$(OLD_GLIBC_FLAGS)) --remap-path-prefix=$(or $(CARGO_HOME),$(HOME)/.cargo)=cargo" \
		cargo build --locked --release --bins --features data --timings --target-dir "$(dir $(PORTABLE))"
	ln -f "$(DUCKDB_LIBRARY)" "$(PORTABLE)/"
	python3 src/maintenance/licenses.py > "$(PORTABLE)/LICENSE-packages"
	@set -e; for file in clyde clyde-data libduckdb.so; do \
		needed=$$(objdump -T "$(PORTABLE)/$$file" | grep -o 'GLIBC_[0-9.]*[0-9]' | sort -V | tail -n 1); \
		echo "$$file needs $${needed:?}"; printf '%s\n' "$$needed" GLIBC_$(GLIBC) | sort -V -C; done

# The files of a release. DIST_ADDRESS=URL, where they will be published, becomes the default of install.sh.
DIST := $(TARGET)/dist
dist: portable
	rm -rf "$(DIST)"
	$(call copy_to_prefix,$(PORTABLE),$(DIST)/tree)
	cp LICENSE "$(DIST)/tree/lib/clyde/LICENSE"
	cp "$(DUCKDB_LIB_DIR)/LICENSE" "$(DIST)/tree/lib/clyde/LICENSE-duckdb"
	cp "$(PORTABLE)/LICENSE-packages" "$(DIST)/tree/lib/clyde/"
	python3 src/maintenance/pack.py "$(DIST)/tree" "$(DIST)" --glibc $(GLIBC) --address "$(DIST_ADDRESS)" --version "$(DIST_VERSION)"
	cd "$(DIST)" && rm -r tree && sha256sum clyde-* install.sh > SHA256SUMS
	@echo "The release is in $(DIST)."

# Installs what `make dist` made, in each way, in a clean Debian 11, and uses it there. This needs root and debootstrap.
dist-test:
	tests/release/run.sh "$(DIST)" "$(TARGET)/debian"

# Type-checks clyde for macOS. A check links nothing, so C code needs neither a compiler nor Apple's SDK.
MACOS_RUST := 1.96.0
.PHONY: check-macos
check-macos: $(TARGET)/macos/rust/bin/cargo
	PATH="$(<D):$$PATH" CC_aarch64_apple_darwin=true AR_aarch64_apple_darwin=true SDKROOT=/ RUSTFLAGS=-Dwarnings \
		cargo check --locked --target aarch64-apple-darwin --target-dir "$(TARGET)/macos"

$(TARGET)/macos/rust/bin/cargo:
	$(CONDA_CREATE) "$(TARGET)/macos/rust" --no-deps \
		$(addsuffix =$(MACOS_RUST),rust rust-std-$(ARCH)-unknown-linux-gnu rust-std-aarch64-apple-darwin)

# One build makes clyde, clyde-data and the tests. clyde-data looks for its library beside itself.
test: test-tools $(DUCKDB_LIBRARY) $(CHECKERS) $(MCP_REFERENCE) $(NODE_TOOLS) $(AGENT_SDKS) $(POWERSHELL)
	mkdir -p "$(TARGET)/debug"
	$(if $(DUCKDB_LIBRARY),ln -f "$(DUCKDB_LIBRARY)" "$(TARGET)/debug/")
	cd src/extensions/plugins && "$(dir $(CHECKERS))bin/ruff" check --no-cache shim.py \
		&& "$(dir $(CHECKERS))bin/mypy" --strict --cache-dir "$(TARGET)/mypy" shim.py
	cd benches/replay && "$(dir $(CHECKERS))bin/ruff" check --no-cache . \
		&& "$(dir $(CHECKERS))bin/mypy" --strict --cache-dir "$(TARGET)/mypy" .
	cargo test --locked --features $(FEATURES) $(if $(LEFT_OUT),-- $(LEFT_OUT))
	$(if $(LEFT_OUT),@echo "PowerShell's completions were not tested; install pwsh or micromamba.")

clippy: $(DUCKDB_LIBRARY)
	cargo clippy --locked --all-targets --features $(FEATURES) -- -D warnings

# Programs that the tests and linters run, each with the Debian package that has it.
TEST_TOOLS := git:git curl:curl openssl:openssl ps:procps unshare:util-linux python3:python3-venv \
	node:nodejs npm:npm zsh:zsh fish:fish chromium:chromium shellcheck:shellcheck \
	ip:iproute2 lsof:lsof tmux:tmux ssh-keygen:openssh-client git-lfs:git-lfs git-crypt:git-crypt \
	gh:gh pdftotext:poppler-utils firefox:firefox-esr
test-tools:
	@missing=$$(for pair in $(TEST_TOOLS); do command -v "$${pair%:*}" >/dev/null || echo "$${pair#*:}"; done); \
	[ -z "$$missing" ] || { \
		command -v apt-get >/dev/null || { echo "install these, then run this again:" $$missing >&2; exit 1; }; \
		as_root=$$([ "$$(id -u)" = 0 ] || echo sudo); $$as_root apt-get update -qq && \
		$$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $$missing; }

# The kills and the fuzzing at full size.
stress:
	STRESS=1 cargo test --locked -- stress:: store::crowd branches::git::generated

# Real tools in the sandbox as an ordinary user, and what it costs them. The script says what it needs.
.PHONY: everyday
everyday: build
	set -e; for part in steps costs; do CLYDE="$(BUILT)/clyde" tests/everyday/run.py $$part; done

# The client scenarios of the MCP conformance suite, which needs Node.js 22.
conformance: $(MCP_CONFORMANCE)
	set -e; for folder in $(^D); do \
		cargo test --locked --test conformance -- "$$folder/node_modules/.bin/conformance"; done

# Built as `make test` builds it, so that neither compiles anything again for the other.
.PHONY: debug-clyde
debug-clyde: $(DUCKDB_LIBRARY)
	cargo test --locked --features $(FEATURES) --test clyde --no-run

# A smoke test with a real model on this machine. It installs about 13 GB into REAL_MODEL_DIR.
real-model: debug-clyde
	CLYDE="$(TARGET)/debug/clyde" tests/real_model/run.sh $(PARTS)

# `up --on kubernetes` against a real cluster of one node, in namespaces of its own. It needs root, Debian and
# micromamba, and installs about 1 GB into CLUSTER_DIR, which every user must be able to read.
CLUSTER_DIR ?= /var/tmp/clyde-cluster
.PHONY: cluster-test
cluster-test: $(if $(CLYDE),,debug-clyde)
	tests/cluster/install.sh "$(CLUSTER_DIR)"
	CLUSTER_DIR="$(CLUSTER_DIR)" CLYDE="$(or $(CLYDE),$(TARGET)/debug/clyde)" tests/cluster/run.py $(PARTS)

# The vendors' libraries and types and a LiteLLM proxy judge clyde's requests, with no network but loopback.
JUDGES := $(TARGET)/judges/installed
.PHONY: judges
judges: $(JUDGES) debug-clyde
	unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' sh \
		env -i CLYDE="$(TARGET)/debug/clyde" "$(<D)/bin/python" -B tests/judges/run.py $(PARTS)

# The catalogue of models, from the table in LiteLLM's package.
LITELLM_VERSION := 1.115.1
.PHONY: catalogue
catalogue: debug-clyde
	src/provider/catalogue/generate.sh "$(TARGET)/debug/clyde" $(LITELLM_VERSION)

$(DUCKDB_LIB_DIR)/libduckdb.%:
	rm -rf "$(@D)" && mkdir -p "$(@D)"
	cd "$(@D)" && npm pack --silent @duckdb/node-bindings-$(PLATFORM)@$(DUCKDB_VERSION)
	test "$$(openssl dgst -sha512 -binary "$(@D)"/*.tgz | openssl base64 -A)" = "$(DUCKDB_SHA512_$(PLATFORM))" \
		|| { echo "the DuckDB package does not match its checksum" >&2; exit 1; }
	cd "$(@D)" && tar -xzf *.tgz package/$(@F) package/LICENSE && mv package/* . && rm -r package *.tgz && touch $(@F)

# The tests of self-checks run the real ruff, mypy and pytest.
$(CHECKERS): tests/checks/requirements.txt
$(JUDGES): tests/judges/requirements.txt
$(CHECKERS) $(JUDGES):
	python3 -m venv "$(@D)"
	"$(@D)/bin/pip" install --quiet --disable-pip-version-check -r $^
	touch "$@"

# Anthropic's two Agent SDKs. The first brings Claude Code, so the second is built without it.
# Codex and opencode come with them, to be run as engines.
$(AGENT_SDKS): tests/claude_code/package.json tests/claude_code/requirements.txt
	mkdir -p "$(@D)" && cp $< "$(@D)/"
	cd "$(@D)" && npm install --silent --no-package-lock --ignore-scripts
	python3 -m venv "$(@D)/venv"
	"$(@D)/venv/bin/pip" install --quiet --disable-pip-version-check -r $(word 2,$^)
	touch "$@"

$(TARGET)/powershell/bin/pwsh:
	$(CONDA_CREATE) "$(TARGET)/powershell" powershell

$(ACTIONLINT):
	$(CONDA_CREATE) "$(TARGET)/actionlint" actionlint=1.7.12

$(MCP_REFERENCE) $(MCP_CONFORMANCE):
	npm install --silent --no-save --ignore-scripts --prefix "$(@D)" @modelcontextprotocol/$(@F)
	touch "$@"

# The pictures in the manual: real runs against the scripted model.
.PHONY: picture
picture:
	SAVE_PICTURES_IN=docs cargo test --locked terminal::picture

$(NODE_TOOLS): tests/package.json
	mkdir -p "$(@D)" && cp $< "$(@D)/"
	cd "$(@D)" && npm install --silent --no-package-lock --ignore-scripts
	touch "$@"

# Scripts are checked as copies beside the packages that they import.
SCRIPTS := tests/editors/client.mjs $(wildcard tests/web/*.cjs src/frontend/web/page/*.js)
.PHONY: lint-scripts
lint-scripts: $(NODE_TOOLS) $(CHECKERS) $(ACTIONLINT)
	shellcheck .ci/run src/provider/catalogue/generate.sh tests/real_model/run.sh completions/clyde.bash tests/cluster/install.sh
	"$(dir $(CHECKERS))bin/ruff" check --no-cache tests/cluster tests/support
	"$(dir $(CHECKERS))bin/mypy" --strict --cache-dir "$(TARGET)/mypy" tests/cluster/*.py tests/support/*.py
	shellcheck install.sh tests/release/run.sh
	"$(ACTIONLINT)" .github/workflows/*.yml docs/up-in-ci.yml
	"$(dir $(CHECKERS))bin/ruff" check --no-cache src/maintenance tests/release
	"$(dir $(CHECKERS))bin/mypy" --strict --cache-dir "$(TARGET)/mypy" src/maintenance/*.py tests/release/*.py tests/support/*.py
	"$(<D)/node_modules/.bin/oxlint" --deny-warnings -D correctness -D suspicious $(SCRIPTS)
	cp $(SCRIPTS) "$(<D)/"
	cd "$(<D)" && node_modules/.bin/tsc --allowJs --checkJs --strict --noEmit --skipLibCheck \
		--target es2023 --module nodenext --types node $(notdir $(SCRIPTS))
