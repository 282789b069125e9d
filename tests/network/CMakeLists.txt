# The cases mostly wait for timers, which a sanitizer would only wait for again. ASan has the floods to look at.
if(CMAKE_CROSSCOMPILING OR SHUNT_SANITIZE MATCHES thread)
  return()
endif()

add_library(test-network-harness STATIC harness/flood.c harness/hosts.c)
target_link_libraries(test-network-harness PUBLIC test-support)

shunt_test_on_paths(network streams test-network-harness kernel shm tcp)
# Containers that share a folder are on shared memory, and their wake-ups cross the network.
set_property(TEST network.streams.shm APPEND PROPERTY ENVIRONMENT SHUNT_DIR=${CMAKE_CURRENT_BINARY_DIR})
shunt_test_on_paths(network endpoints "test-network-harness;test-endpoint-harness" tcp)
shunt_test_on_paths(network cci "test-network-harness;test-cci-support" tcp)
shunt_test_on_paths(network device "shunt-verbs;test-network-harness" tcp)
if(NOT SHUNT_SANITIZE)
  add_test(NAME network.streams.preload COMMAND shunt-cli run --eager $<TARGET_FILE:test-network-streams>)
  set_tests_properties(network.streams.preload PROPERTIES
    ENVIRONMENT SHUNT_TEST_PATH=preload LABELS preload TIMEOUT ${SHUNT_TEST_TIMEOUT})
endif()
