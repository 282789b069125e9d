# Each file is two programs: one for kernel TCP, the oracle, and one linked with the preload. Linking, unlike
# LD_PRELOAD, also works under the sanitizers.
add_library(test-preload-harness STATIC harness/peer.c harness/replay.c harness/ring.c harness/sender.c
  harness/signals.c harness/tracing.c)
target_link_libraries(test-preload-harness PUBLIC test-support)
add_library(test-preload-direct-waits OBJECT harness/direct_waits.c)

# The subjects of the stream suite that hold for any TCP socket. That suite runs them on the oracle.
set(stream_subjects abandoned addresses close connect death epoll floods fork interrupt io misuse options poll sizes
  threads wakeups)
# Subjects of which kernel TCP knows nothing.
set(preload_only other_users filters privileges versions)
# These test what happens without --eager.
set(non_eager_subjects thresholds rates versions)

function(preload_test subject path)
  set(program test-preload-${subject}-${path})
  set(environment SHUNT_TEST_PATH=${path} ${SHUNT_TEST_ENVIRONMENT})
  add_executable(${program} ${ARGN})
  if(path STREQUAL preload)
    # A sanitizer's runtime defines the same symbols, so the linker would find the library unneeded.
    target_link_libraries(${program} PRIVATE -Wl,--push-state,--no-as-needed shunt-preload -Wl,--pop-state)
    if(SHUNT_SANITIZE MATCHES thread)
      target_sources(${program} PRIVATE $<TARGET_OBJECTS:test-preload-direct-waits>)
    endif()
    if(NOT subject IN_LIST non_eager_subjects)
      list(APPEND environment SHUNT_EAGER=1)
    endif()
  endif()
  target_link_libraries(${program} PRIVATE test-preload-harness)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_test(NAME preload.${subject}.${path} COMMAND ${program})
  set_tests_properties(preload.${subject}.${path} PROPERTIES
    ENVIRONMENT "${environment}" LABELS ${path} TIMEOUT ${SHUNT_TEST_TIMEOUT})
endfunction()

file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source ${sources})
  get_filename_component(subject ${source} NAME_WE)
  add_library(test-preload-${subject} OBJECT ${source})
  target_link_libraries(test-preload-${subject} PRIVATE test-preload-harness)
  preload_test(${subject} preload $<TARGET_OBJECTS:test-preload-${subject}>)
  if(NOT subject IN_LIST preload_only)
    preload_test(${subject} kernel $<TARGET_OBJECTS:test-preload-${subject}>)
  endif()
endforeach()

# It reads the list of calls that the library judges.
target_include_directories(test-preload-filters PRIVATE ${PROJECT_SOURCE_DIR}/src)

foreach(subject ${stream_subjects})
  preload_test(stream_${subject} preload ../stream/${subject}.c)
endforeach()

# Other people's libraries, which no sanitizer has instrumented.
function(preload_library name)
  add_library(test-preload-${name} SHARED libraries/${name}.c ${ARGN})
  target_compile_options(test-preload-${name} PRIVATE -fno-sanitize=all)
  target_link_options(test-preload-${name} PRIVATE -fno-sanitize=all)
  target_link_libraries(test-preload-${name} PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(test-preload-${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

preload_library(plugin)
preload_library(interposer)
preload_library(newer_libc ../support/raw.c)
# With only the older kind of hash table, which the preload must read too.
target_link_options(test-preload-interposer PRIVATE LINKER:--hash-style=sysv)
target_include_directories(test-preload-newer_libc PRIVATE ..)
target_link_options(test-preload-newer_libc PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/libraries/newer_libc.map)
foreach(path preload kernel)
  add_dependencies(test-preload-handles-${path} test-preload-plugin)
  target_link_options(test-preload-handles-${path} PRIVATE LINKER:-rpath,${CMAKE_CURRENT_BINARY_DIR})
  if(SHUNT_SANITIZE) # An RPATH, unlike a RUNPATH, also serves the dlopen that the runtime makes for the program.
    target_link_options(test-preload-handles-${path} PRIVATE LINKER:--disable-new-dtags)
  endif()
  target_link_libraries(test-preload-interposers-${path} PRIVATE test-preload-interposer)
  target_link_libraries(test-preload-pidfd_spawn-${path} PRIVATE test-preload-newer_libc)
endforeach()
