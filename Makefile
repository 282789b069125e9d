# The front door to CMake. docs/internals/contributing.md lists the targets and variables.
BUILD ?= build
PREFIX ?= /usr/local
# Tests that run at once. Most of them mostly sleep, so this can exceed the cores.
TEST_JOBS ?= 4

# A forked child restarts the service thread, which TSan refuses by default. Halting at the first report keeps a
# race in a child from going unnoticed when the test kills that child.
export TSAN_OPTIONS ?= die_after_fork=0:halt_on_error=1
export UBSAN_OPTIONS ?= print_stacktrace=1

need = $(if $(filter no,$(DEPS)),:,tools/deps)
# The shell expands no tilde inside quotes, and some shells leave the one in PREFIX=~/x alone too.
prefix = $(if $(filter ~/%,$(PREFIX)),$(PREFIX:~/%=$(HOME)/%),$(PREFIX))
configure = cmake -S . -B "$(BUILD)" -G Ninja $(CMAKE_FLAGS)
# Ninja configures again when it must. Leaving that to it keeps `sudo make install` from rewriting the build tree.
build = $(if $(if $(CMAKE_FLAGS),,$(wildcard $(BUILD)/build.ninja)),,$(configure) &&) cmake --build "$(BUILD)"

.PHONY: all quiet-build bench compare test test-full test-rdma coverage install uninstall package abi renew-abi lint clean
.NOTPARALLEL:

all:
	@$(need) build
	@$(build)

# Leaves standard output to the measurement, so that `make bench ARGS=--json` can be piped.
quiet-build:
	@$(need) build
	@echo "Building in $(BUILD)" >&2
	@log=$$({ $(build); } 2>&1) || { printf '%s\n' "$$log" >&2; exit 1; }

bench: quiet-build
	@"$(BUILD)/bin/shunt" bench $(ARGS)

compare: quiet-build
	@$(need) compare
	@python3 tools/compare --build "$(BUILD)" $(ARGS)

ctest = ctest --test-dir "$(BUILD)" --output-on-failure --no-tests=error

test:
	@$(need) build test
	@$(configure) -DSHUNT_TESTS=ON
	@cmake --build "$(BUILD)"
	@$(ctest) --parallel $(TEST_JOBS) $(ARGS)

# The long forms keep the cores busy, so fewer run at once. The soak and the fuzzers run for a fixed time, so they start
# first, with a place each.
test-full:
	@$(need) fuzz
	@SHUNT_TEST_FULL=1 $(MAKE) --no-print-directory test TEST_JOBS=3

coverage:
	@$(need) build test coverage
	@python3 -B tools/coverage $(ARGS)

test-rdma:
	@$(need) build test
	@$(configure) -DSHUNT_TESTS=ON
	@cmake --build "$(BUILD)"
	@DEPS="$(DEPS)" tools/test-rdma "$(BUILD)" $(ARGS)

install: all
	@DESTDIR="$(DESTDIR)" tools/install "$(BUILD)" "$(prefix)"

uninstall:
	@DESTDIR="$(DESTDIR)" tools/uninstall "$(prefix)"

# Configures again, because a build folder made without scdoc would leave the manual out.
package:
	@$(need) build manual $(if $(wildcard /etc/debian_version),deb)
	@$(configure)
	@cmake --build "$(BUILD)"
	@cpack --config "$(BUILD)/CPackConfig.cmake"

abi: all
	@$(need) abi
	@python3 -B tools/abi check "$(BUILD)"

renew-abi: all
	@$(need) abi
	@python3 -B tools/abi renew "$(BUILD)"

lint:
	@$(need) build test lint
	@tools/lint --build "$(BUILD)" $(ARGS)

# A mistyped BUILD must not cost anyone a folder.
clean:
	@if [ -e "$(BUILD)/CMakeCache.txt" ] && [ ! -e "$(BUILD)/CMakeLists.txt" ]; then rm -rf "$(BUILD)"; \
	elif [ -e "$(BUILD)" ]; then echo "$(BUILD) is not a build folder; leaving it alone" >&2; exit 1; fi
