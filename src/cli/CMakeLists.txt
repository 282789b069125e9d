pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

# Each kind of test registers itself, so its file is all that a new one needs.
file(GLOB bench_kinds CONFIGURE_DEPENDS bench/kinds/*.c)

add_executable(shunt-cli
  flags.c main.c problem.c quantity.c run.c
  bench/address.c bench/bench.c bench/client.c bench/control.c bench/json.c bench/kind.c bench/listener.c
  bench/meter.c bench/options.c bench/params.c bench/pattern.c bench/placement.c bench/plan.c bench/process.c
  bench/progress.c bench/protocol.c bench/report.c bench/server.c bench/statistics.c bench/stream_io.c
  bench/stream_open.c bench/table.c bench/transport.c
  ${bench_kinds})
set_target_properties(shunt-cli PROPERTIES OUTPUT_NAME shunt)
target_link_libraries(shunt-cli PRIVATE shunt-rsocket shunt-settings PkgConfig::JANSSON Threads::Threads)
install(TARGETS shunt-cli RUNTIME DESTINATION bin)
