# Tests that reach inside the core.
set(subjects bias dead_tasks seccomp_program ring plain_ring hello outbox subnets tcp_lead)
if(NOT SHUNT_SANITIZE MATCHES thread) # which delays signal handlers, and runs them elsewhere
  list(APPEND subjects deferral interruption)
endif()
foreach(subject ${subjects})
  add_executable(test-unit-${subject} ${subject}.c)
  target_link_libraries(test-unit-${subject} PRIVATE shunt-core PkgConfig::CMOCKA)
  target_link_options(test-unit-${subject} PRIVATE -fno-lto)
  set_target_properties(test-unit-${subject} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_test(NAME unit.${subject} COMMAND test-unit-${subject})
  set_tests_properties(unit.${subject} PROPERTIES ENVIRONMENT "${SHUNT_TEST_ENVIRONMENT}" TIMEOUT 300)
endforeach()

# What a peer can do to a live connection.
add_executable(test-unit-damage damage.c)
target_link_libraries(test-unit-damage PRIVATE test-support)
set_target_properties(test-unit-damage PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
foreach(path shm tcp)
  add_test(NAME unit.damage.${path} COMMAND test-unit-damage)
  set_tests_properties(unit.damage.${path} PROPERTIES
    ENVIRONMENT "SHUNT_TEST_PATH=${path};${SHUNT_TEST_ENVIRONMENT}" LABELS ${path} TIMEOUT ${SHUNT_TEST_TIMEOUT})
endforeach()
