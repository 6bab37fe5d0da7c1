# Shortcuts over CMake. On Debian each first installs the packages that it lacks.
#
#   make                  build/freshet, optimised
#   make demo             a small team board, changing live
#   make test             every test
#   make bench [ROW=name] the benchmarks, or one of them, beside the peers
#   make lint             clang-format and clang-tidy
#   make sanitize         every test under AddressSanitizer and UndefinedBehaviorSanitizer

BUILD_PACKAGES := gcc libc6-dev cmake pkg-config protobuf-c-compiler libprotobuf-c-dev \
  libzmq3-dev libczmq-dev liblmdb-dev libjansson-dev libjwt-dev libsodium-dev libxxhash-dev \
  libutf8proc-dev libcsv-dev libssl-dev libevent-dev
TEST_PACKAGES := libcriterion-dev iproute2 nftables g++ git dpkg-dev file
PEER_LIBRARIES := libsqlite3-dev libpq-dev
PEER_SERVERS := postgresql redis-server nats-server
LINT_PACKAGES := clang-format clang-tidy

JOBS := $(shell nproc)
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
APT := $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get -qq
SOURCES = $(shell find * -name 'build*' -type d -prune -o -name '*.[ch]' -print)
CTEST := ctest --output-on-failure --no-tests=error --parallel $(JOBS)
MAKEFLAGS += --no-print-directory

# Where there is no dpkg nothing counts as missing, and CMake names what it cannot find.
missing = $(if $(shell command -v dpkg-query),$(strip $(foreach package,$(1),$(if $(filter \
  installed,$(shell dpkg-query -Wf '$${db:Status-Status} ' $(package) 2>/dev/null)),,$(package)))))
install = $(if $(1),$(APT) update && $(APT) install -y --no-install-recommends $(1))
require = $(call install,$(call missing,$(BUILD_PACKAGES) $(1)))

.PHONY: all demo test bench lint sanitize clean
.NOTPARALLEL:

all:
	$(call require)
	cmake -S . -B build --log-level=WARNING
	cmake --build build --parallel $(JOBS) --target freshet

demo: all
	build/freshet demo

test:
	$(call require,$(TEST_PACKAGES))
	cmake -S . -B build --log-level=WARNING -DFRESHET_TESTS=ON
	cmake --build build --parallel $(JOBS)
	$(CTEST) --test-dir build

bench:
	$(call require,$(PEER_LIBRARIES) $(PEER_SERVERS))
	cmake -S . -B build --log-level=WARNING -DFRESHET_BENCH=ON
	cmake --build build --parallel $(JOBS) --target freshet freshet-bench
	build/freshet-bench $(ROW)

lint:
	$(call require,$(TEST_PACKAGES) $(PEER_LIBRARIES) $(LINT_PACKAGES))
	@clang-format --dry-run --Werror $(SOURCES)
	cmake -S . -B build-lint --log-level=WARNING -DFRESHET_TESTS=ON -DFRESHET_BENCH=ON
	cmake --build build-lint --parallel $(JOBS) --target freshet_proto
	@printf '%s\n' $(filter %.c,$(SOURCES)) | xargs -P $(JOBS) -n 4 \
	  clang-tidy --quiet -p build-lint --extra-arg=-fno-caret-diagnostics

sanitize:
	$(call require,$(TEST_PACKAGES) $(PEER_LIBRARIES))
	cmake -S . -B build-sanitize --log-level=WARNING -DFRESHET_TESTS=ON -DFRESHET_BENCH=ON \
	  -DFRESHET_SANITIZE=address,undefined
	cmake --build build-sanitize --parallel $(JOBS)
	$(CTEST) --test-dir build-sanitize

clean:
	rm -rf build build-lint build-sanitize
