add_library(test-support STATIC
  calls.c check.c child.c clock.c confine.c datagrams.c environment.c exposed.c mapped.c random.c raw.c runner.c
  skips.c sockets.c task.c transfer.c upgraded.c usage.c waits.c)
target_include_directories(test-support PUBLIC ..)
target_compile_options(test-support PUBLIC -Wall -Wextra)
target_link_libraries(test-support PUBLIC shunt-rsocket PkgConfig::CMOCKA Threads::Threads ${CMAKE_DL_LIBS})

# Builds SUBJECT.c of the current folder, and runs it as SUITE.SUBJECT.PATH on each of the paths that follow.
function(shunt_test_on_paths suite subject library)
  set(program test-${suite}-${subject})
  add_executable(${program} ${subject}.c)
  target_link_libraries(${program} PRIVATE ${library})
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  foreach(path ${ARGN})
    add_test(NAME ${suite}.${subject}.${path} COMMAND ${program})
    set_tests_properties(${suite}.${subject}.${path} PROPERTIES
      ENVIRONMENT "SHUNT_TEST_PATH=${path};${SHUNT_TEST_ENVIRONMENT}"
      LABELS ${path}
      TIMEOUT ${SHUNT_TEST_TIMEOUT})
  endforeach()
endfunction()
