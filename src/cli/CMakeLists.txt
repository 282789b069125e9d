pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)
pkg_check_modules(NCURSES REQUIRED IMPORTED_TARGET ncursesw)

add_library(shunt-cli-common STATIC colour.c flags.c nearest.c problem.c)
target_link_libraries(shunt-cli-common PUBLIC shunt-settings Threads::Threads)

# bin/shunt links only libc, since each library that it loaded would delay every program started by `shunt run`.
shunt_sources(run_sources run)
add_executable(shunt-cli main.c prefix.c run.c ${run_sources})
set_target_properties(shunt-cli PROPERTIES OUTPUT_NAME shunt INSTALL_RPATH "")
target_link_libraries(shunt-cli PRIVATE shunt-cli-common)
# Loading even libc takes a sixth of the start-up time of `shunt run`.
option(SHUNT_STATIC_LAUNCHER "Link bin/shunt statically where libc allows" ON)
if(SHUNT_STATIC_LAUNCHER AND NOT SHUNT_SANITIZE)
  include(CheckLinkerFlag)
  check_linker_flag(C "-fPIE;-static-pie" HAVE_STATIC_PIE)
  if(HAVE_STATIC_PIE)
    target_link_options(shunt-cli PRIVATE -static-pie)
  endif()
endif()
install(TARGETS shunt-cli RUNTIME DESTINATION bin)

# Each kind of test registers itself, so its file is all that a new one needs.
shunt_sources(bench_sources bench bench/kinds results)

# This program is also named shunt, so that ps shows the command that was typed.
add_executable(shunt-libexec libexec_main.c kernel_file.c quantity.c ${bench_sources})
set_target_properties(shunt-libexec PROPERTIES OUTPUT_NAME shunt INSTALL_RPATH "$ORIGIN/../../lib"
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/shunt)
target_link_libraries(shunt-libexec PRIVATE shunt shunt-rsocket shunt-cli-common PkgConfig::JANSSON PkgConfig::ZLIB)
shunt_sources(stat_sources stat switch forecast)
target_sources(shunt-libexec PRIVATE ../base/address.c run/elf_file.c ${stat_sources})
target_link_libraries(shunt-libexec PRIVATE PkgConfig::NCURSES)
shunt_sources(doctor_sources doctor)
target_sources(shunt-libexec PRIVATE prefix.c ${doctor_sources})
find_library(CSV_LIBRARY csv REQUIRED)
target_link_libraries(shunt-libexec PRIVATE ${CSV_LIBRARY} m ${CMAKE_DL_LIBS})
# The benchmark's own loop is part of what it measures, so its calls avoid the PLT.
target_compile_options(shunt-libexec PRIVATE -fno-plt)
shunt_optimise_across_files(shunt-libexec shunt-libexec)
install(TARGETS shunt-libexec RUNTIME DESTINATION libexec/shunt)
