# Sharing in place needs the preload. Each program is linked with it, and runs with glibc's allocator and with jemalloc.
add_library(test-in_place-harness STATIC harness.c)
target_link_libraries(test-in_place-harness PUBLIC test-endpoint-harness)
if(NOT SHUNT_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  find_library(JEMALLOC libjemalloc.so.2 REQUIRED)
endif()

foreach(subject choice memory_calls processes stopped_peers streams)
  shunt_test_on_paths(in_place ${subject} test-in_place-harness shm)
  target_link_libraries(test-in_place-${subject} PRIVATE -Wl,--push-state,--no-as-needed shunt-preload -Wl,--pop-state rt)
  if(JEMALLOC)
    add_test(NAME in_place.${subject}.jemalloc COMMAND test-in_place-${subject})
    set_tests_properties(in_place.${subject}.jemalloc PROPERTIES
      ENVIRONMENT "SHUNT_TEST_PATH=shm;LD_PRELOAD=${JEMALLOC}" LABELS shm TIMEOUT ${SHUNT_TEST_TIMEOUT})
  endif()
endforeach()

add_library(test-in_place-device STATIC device.c ../verbs/conformance/ends.c)
target_link_libraries(test-in_place-device PUBLIC test-support)
foreach(subject device_accesses device_threads)
  shunt_test_on_paths(in_place ${subject} test-in_place-device shm)
  target_link_libraries(test-in_place-${subject} PRIVATE
    -Wl,--push-state,--no-as-needed shunt-verbs shunt-preload -Wl,--pop-state ibverbs)
endforeach()

# The other way to reach ordinary memory, which needs no preload.
shunt_test_on_paths(in_place leases test-endpoint-harness shm)
target_sources(test-in_place-leases PRIVATE slow_polls.c)
target_include_directories(test-in_place-leases PRIVATE ${PROJECT_SOURCE_DIR}/src)
