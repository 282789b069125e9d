# Each file is one program, and each program runs on every path. Kernel TCP is the oracle: it checks the tests.
set(SHUNT_TEST_PATHS kernel shm tcp CACHE STRING "The paths that the stream suite runs on")
# Subjects of which kernel TCP knows nothing.
set(shunt_only addrinfo choice strangers)

file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source ${sources})
  get_filename_component(subject ${source} NAME_WE)
  add_executable(test-stream-${subject} ${source})
  target_link_libraries(test-stream-${subject} PRIVATE test-support)
  set_target_properties(test-stream-${subject} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  foreach(path ${SHUNT_TEST_PATHS})
    if(path STREQUAL kernel AND subject IN_LIST shunt_only)
      continue()
    endif()
    add_test(NAME stream.${subject}.${path} COMMAND test-stream-${subject})
    set_tests_properties(stream.${subject}.${path} PROPERTIES
      ENVIRONMENT "SHUNT_TEST_PATH=${path};${SHUNT_TEST_ENVIRONMENT}"
      LABELS ${path}
      TIMEOUT ${SHUNT_TEST_TIMEOUT})
  endforeach()
endforeach()
