# The ends fork and exit amid their threads, which the sanitizers' runtimes do not survive.
if(SHUNT_SANITIZE)
  return()
endif()

add_library(test-crashes-campaign STATIC
  campaign/actor.c campaign/disturbance.c campaign/judge.c campaign/leftovers.c campaign/plan.c
  campaign/stream_face.c)
target_link_libraries(test-crashes-campaign PUBLIC test-support)

set(paths ${SHUNT_TEST_PATHS})
list(REMOVE_ITEM paths kernel)

shunt_test_on_paths(crashes stranded test-support shm)
shunt_test_on_paths(crashes stream test-crashes-campaign kernel ${paths})
shunt_test_on_paths(crashes riowrite test-crashes-campaign ${paths})
add_test(NAME crashes.riowrite.served COMMAND test-crashes-riowrite)
set_tests_properties(crashes.riowrite.served PROPERTIES
  ENVIRONMENT "SHUNT_TEST_PATH=shm;SHUNT_TEST_COPIES_REFUSED=1" LABELS shm TIMEOUT ${SHUNT_TEST_TIMEOUT})
shunt_test_on_paths(crashes datagram test-crashes-campaign ${paths})
shunt_test_on_paths(crashes endpoint "test-crashes-campaign;shunt" ${paths})
shunt_test_on_paths(crashes cci "test-crashes-campaign;cci" ${paths})
list(REMOVE_ITEM paths rdma)
shunt_test_on_paths(crashes verbs "shunt-verbs;test-crashes-campaign;ibverbs" ${paths})
# The device reads its settings as it is loaded.
foreach(path ${paths})
  set_property(TEST crashes.verbs.${path} APPEND PROPERTY ENVIRONMENT SHUNT_PATH=${path})
endforeach()

# The preload comes after the campaign, which makes the calls: the linker drops a library that nothing yet needs.
add_executable(test-crashes-preload stream.c)
target_link_libraries(test-crashes-preload PRIVATE test-crashes-campaign shunt-preload)
set_target_properties(test-crashes-preload PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_test(NAME crashes.stream.preload COMMAND test-crashes-preload)
set_tests_properties(crashes.stream.preload PROPERTIES
  ENVIRONMENT "SHUNT_TEST_PATH=preload;SHUNT_EAGER=1" LABELS preload TIMEOUT ${SHUNT_TEST_TIMEOUT})

add_executable(test-crashes-in_place endpoint.c)
target_compile_definitions(test-crashes-in_place PRIVATE IN_PLACE=true)
target_link_libraries(test-crashes-in_place PRIVATE test-crashes-campaign shunt shunt-preload)
set_target_properties(test-crashes-in_place PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_test(NAME crashes.in_place.shm COMMAND test-crashes-in_place)
set_tests_properties(crashes.in_place.shm PROPERTIES
  ENVIRONMENT "SHUNT_TEST_PATH=shm" LABELS shm TIMEOUT ${SHUNT_TEST_TIMEOUT})

# It needs an RDMA device, so tests/rdma runs it.
shunt_test_on_paths(crashes plain_rdma "test-crashes-campaign;shunt-preload")

# The oracle's program is also the reader without shunt.
add_library(test-crashes-survivor OBJECT
  survivor/ends.c survivor/judge.c survivor/plan.c survivor/reading.c survivor/survivor.c survivor/tracer.c
  survivor/verdict.c survivor/victim.c)
target_link_libraries(test-crashes-survivor PUBLIC test-support)
target_compile_definitions(test-crashes-survivor PRIVATE
  PROGRAM_WITHOUT_SHUNT="${CMAKE_CURRENT_BINARY_DIR}/test-crashes-survivor-kernel")
foreach(path kernel preload)
  set(program test-crashes-survivor-${path})
  add_executable(${program} $<TARGET_OBJECTS:test-crashes-survivor>)
  if(path STREQUAL preload)
    target_link_libraries(${program} PRIVATE shunt-preload)
    add_dependencies(${program} test-crashes-survivor-kernel)
  endif()
  target_link_libraries(${program} PRIVATE test-support)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_test(NAME crashes.survivor.${path} COMMAND ${program})
  set_tests_properties(crashes.survivor.${path} PROPERTIES
    ENVIRONMENT "SHUNT_TEST_PATH=${path};SHUNT_EAGER=1" LABELS ${path} TIMEOUT ${SHUNT_TEST_TIMEOUT})
endforeach()
