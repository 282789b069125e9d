# Each file is one program, and each program runs on every path. Kernel TCP is the oracle: it checks the tests.
set(SHUNT_TEST_PATHS kernel shm tcp CACHE STRING "The paths that the suites run on")
# Subjects of which kernel TCP knows nothing.
set(shunt_only addrinfo choice foreign_peers mapped_writes mappings)

file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source ${sources})
  get_filename_component(subject ${source} NAME_WE)
  set(paths ${SHUNT_TEST_PATHS})
  if(subject IN_LIST shunt_only)
    list(REMOVE_ITEM paths kernel)
  endif()
  shunt_test_on_paths(stream ${subject} test-support ${paths})
endforeach()
