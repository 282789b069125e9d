# A sanitizer's runtime has its own allocator and would be the one to run out. qemu-user has no seccomp.
if(SHUNT_SANITIZE OR CMAKE_CROSSCOMPILING)
  return()
endif()

add_library(test-starvation-harness OBJECT
  harness/allocator.c harness/calls.c harness/campaign.c harness/resource_usage.c harness/shortage.c harness/trial.c)
target_link_libraries(test-starvation-harness PUBLIC test-support)

foreach(subject streams datagrams endpoints cci verbs)
  shunt_test_on_paths(starvation ${subject} test-starvation-harness shm tcp)
endforeach()
target_link_libraries(test-starvation-endpoints PRIVATE shunt)
target_link_libraries(test-starvation-cci PRIVATE cci)
target_sources(test-starvation-verbs PRIVATE harness/spare_events.c)
target_include_directories(test-starvation-verbs PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(test-starvation-verbs PRIVATE shunt-verbs rdmacm ibverbs)

shunt_test_on_paths(starvation cci_receiver test-cci-support shm tcp)

add_executable(test-starvation-preload streams.c)
target_link_libraries(test-starvation-preload PRIVATE shunt-preload test-starvation-harness)
set_target_properties(test-starvation-preload PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_test(NAME starvation.streams.preload COMMAND test-starvation-preload)
set_tests_properties(starvation.streams.preload PROPERTIES
  ENVIRONMENT "SHUNT_TEST_PATH=preload;SHUNT_EAGER=1;SHUNT_SPIN=0" LABELS preload TIMEOUT ${SHUNT_TEST_TIMEOUT})

shunt_test_on_paths(starvation in_place test-in_place-harness shm)
target_sources(test-starvation-in_place PRIVATE harness/calls.c)
target_link_libraries(test-starvation-in_place PRIVATE shunt-preload)
