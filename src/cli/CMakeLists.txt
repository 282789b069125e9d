pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)

# Each kind of test registers itself, so its file is all that a new one needs.
shunt_sources(bench_sources bench bench/kinds)

add_executable(shunt-cli flags.c main.c problem.c quantity.c run.c ${bench_sources})
set_target_properties(shunt-cli PROPERTIES OUTPUT_NAME shunt)
target_link_libraries(shunt-cli PRIVATE
  shunt shunt-rsocket shunt-settings PkgConfig::JANSSON PkgConfig::ZLIB Threads::Threads)
install(TARGETS shunt-cli RUNTIME DESTINATION bin)
