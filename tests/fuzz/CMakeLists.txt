# Each target is built for one of two drivers: libFuzzer, in the build that tools/fuzz makes, and else replay.c.
option(SHUNT_LIBFUZZER "Link the fuzz targets with libFuzzer" OFF)
mark_as_advanced(SHUNT_LIBFUZZER)

# They have one thread.
if(SHUNT_SANITIZE MATCHES thread OR CMAKE_CROSSCOMPILING)
  return()
endif()

pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)
pkg_check_modules(NCURSES REQUIRED IMPORTED_TARGET ncursesw)
pkg_check_modules(INIH REQUIRED IMPORTED_TARGET inih)

add_library(fuzz-harness OBJECT harness/input.c harness/target.c harness/scribble.c
  harness/$<IF:$<BOOL:${SHUNT_LIBFUZZER}>,libfuzzer,replay>.c ../support/environment.c ../support/random.c)
target_include_directories(fuzz-harness PUBLIC .. ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(fuzz-harness PUBLIC TESTS_FOLDER="${PROJECT_SOURCE_DIR}/tests")
target_compile_options(fuzz-harness PUBLIC -Wall -Wextra)
target_link_options(fuzz-harness PUBLIC -fno-lto $<$<BOOL:${SHUNT_LIBFUZZER}>:-fsanitize=fuzzer>)
add_library(fuzz-service OBJECT harness/service.c)
target_link_libraries(fuzz-service PUBLIC fuzz-harness)
add_custom_target(fuzz-targets)

# A function that is WRAPPED is replaced by the target's __wrap_NAME wherever another file calls it.
function(shunt_fuzz_target name)
  cmake_parse_arguments(PARSE_ARGV 1 with "CORE;COMMAND_LINE" "" "SOURCES;WRAPPED")
  add_executable(fuzz-${name} ${name}.c ${with_SOURCES})
  target_link_libraries(fuzz-${name} PRIVATE fuzz-harness)
  if(with_CORE)
    target_link_libraries(fuzz-${name} PRIVATE shunt-core fuzz-service)
    list(APPEND with_WRAPPED service_watch service_unwatch service_timer_start service_timer_stop)
  endif()
  if(with_COMMAND_LINE)
    target_sources(fuzz-${name} PRIVATE $<FILTER:$<TARGET_OBJECTS:shunt-libexec>,EXCLUDE,libexec_main>)
    target_link_libraries(fuzz-${name} PRIVATE shunt shunt-rsocket shunt-cli-common
      PkgConfig::JANSSON PkgConfig::ZLIB PkgConfig::NCURSES ${CSV_LIBRARY} m)
  endif()
  list(TRANSFORM with_WRAPPED PREPEND LINKER:--wrap=)
  target_link_options(fuzz-${name} PRIVATE ${with_WRAPPED})
  set_target_properties(fuzz-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(fuzz-targets fuzz-${name})
  if(NOT SHUNT_LIBFUZZER)
    add_test(NAME fuzz.${name} COMMAND fuzz-${name})
    set_tests_properties(fuzz.${name} PROPERTIES ENVIRONMENT "${SHUNT_TEST_ENVIRONMENT}" TIMEOUT ${SHUNT_TEST_TIMEOUT})
  endif()
endfunction()

shunt_fuzz_target(frames CORE SOURCES datagrams.c mapped_io.c)
shunt_fuzz_target(endpoint CORE)
shunt_fuzz_target(mapping CORE WRAPPED mmap munmap)
shunt_fuzz_target(hello CORE)
shunt_fuzz_target(rsockets CORE SOURCES mock_verbs.c WRAPPED device_hold)
shunt_fuzz_target(device CORE WRAPPED adapter_start peer_send peer_send_or_queue
  shunt_connect shunt_reject shunt_release connection_peer_address endpoint_fetch)
shunt_fuzz_target(text CORE SOURCES "$<FILTER:$<TARGET_OBJECTS:cci>,INCLUDE,/devices/|/uri\\.c>" WRAPPED getaddrinfo)
target_link_libraries(fuzz-text PRIVATE PkgConfig::INIH)
shunt_fuzz_target(results COMMAND_LINE)
shunt_fuzz_target(control COMMAND_LINE)
shunt_fuzz_target(inspected COMMAND_LINE)

# The long form makes a build of its own.
if(NOT SHUNT_SANITIZE)
  add_test(NAME fuzz.long COMMAND sh -c "test \"$SHUNT_TEST_FULL\" = 1 || exit 77; exec nice \"$0\" --build \"$1\""
    ${PROJECT_SOURCE_DIR}/tools/fuzz ${PROJECT_BINARY_DIR}/fuzz)
  set_tests_properties(fuzz.long PROPERTIES SKIP_RETURN_CODE 77 COST 1000 TIMEOUT ${SHUNT_TEST_TIMEOUT})
endif()
