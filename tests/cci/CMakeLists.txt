add_library(test-cci-support STATIC support/ends.c)
target_link_libraries(test-cci-support PUBLIC test-support cci)

set(paths ${SHUNT_TEST_PATHS})
list(REMOVE_ITEM paths kernel)

# Each file is one program, and each program runs on every path.
file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source ${sources})
  get_filename_component(subject ${source} NAME_WE)
  shunt_test_on_paths(cci ${subject} test-cci-support ${paths})
endforeach()
