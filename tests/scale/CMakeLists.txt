add_library(test-scale-harness STATIC harness/testbed.c harness/footprint.c)
target_link_libraries(test-scale-harness PUBLIC test-support shunt)

# Builds SUBJECT.c. A program whose name ends in -preload is linked with the preload.
function(scale_program name subject)
  add_executable(${name} ${subject}.c)
  if(name MATCHES "-preload$")
    target_link_libraries(${name} PRIVATE -Wl,--push-state,--no-as-needed shunt-preload -Wl,--pop-state)
  endif()
  target_link_libraries(${name} PRIVATE test-scale-harness ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

function(scale_test name program path)
  add_test(NAME scale.${name} COMMAND ${program})
  set_tests_properties(scale.${name} PROPERTIES ENVIRONMENT "SHUNT_TEST_PATH=${path};${SHUNT_TEST_ENVIRONMENT};${ARGN}"
    LABELS ${path} TIMEOUT ${SHUNT_TEST_TIMEOUT})
endfunction()

add_executable(test-scale-bookkeeping bookkeeping.c)
target_link_libraries(test-scale-bookkeeping PRIVATE shunt-core PkgConfig::CMOCKA)
target_link_options(test-scale-bookkeeping PRIVATE -fno-lto)
set_target_properties(test-scale-bookkeeping PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
scale_test(bookkeeping test-scale-bookkeeping shm)

scale_program(test-scale-cap cap test-endpoint-harness)
scale_test(cap.shm test-scale-cap shm)

# The rest measure memory and processor time, which a sanitizer or an emulator would drown.
if(SHUNT_SANITIZE OR CMAKE_CROSSCOMPILING)
  return()
endif()

scale_program(test-scale-plain_cap-preload plain_cap)
scale_test(cap.preload test-scale-plain_cap-preload preload SHUNT_EAGER=1 SHUNT_MEMORY=3M)

scale_program(test-scale-resting resting)
scale_program(test-scale-resting-preload resting)
scale_test(resting.shm test-scale-resting shm)
scale_test(resting.preload test-scale-resting-preload preload SHUNT_EAGER=1)

scale_program(test-scale-soak-preload soak/main test-endpoint-harness cci shunt-verbs)
target_sources(test-scale-soak-preload PRIVATE soak/cci.c soak/endpoints.c soak/sockets.c soak/verbs.c)
scale_test(soak test-scale-soak-preload shm)
set_tests_properties(scale.soak PROPERTIES COST 1000)

# These print speeds and judge nothing, so they are no tests.
scale_program(scale-figures figures)
scale_program(scale-figures-preload figures)
add_custom_target(bench-scale
  COMMAND ${CMAKE_COMMAND} -E env SHUNT_TEST_PATH=kernel $<TARGET_FILE:scale-figures>
  COMMAND ${CMAKE_COMMAND} -E env SHUNT_TEST_PATH=shm $<TARGET_FILE:scale-figures>
  COMMAND ${CMAKE_COMMAND} -E env SHUNT_TEST_PATH=preload SHUNT_EAGER=1 $<TARGET_FILE:scale-figures-preload>
  USES_TERMINAL)
