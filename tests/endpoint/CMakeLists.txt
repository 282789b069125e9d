# Each file is one program, and each program runs on every path.
file(GLOB harness CONFIGURE_DEPENDS harness/*.c)
add_library(test-endpoint-harness STATIC ${harness})
target_link_libraries(test-endpoint-harness PUBLIC test-support shunt)

set(paths ${SHUNT_TEST_PATHS})
list(REMOVE_ITEM paths kernel)
file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source ${sources})
  get_filename_component(subject ${source} NAME_WE)
  shunt_test_on_paths(endpoint ${subject} test-endpoint-harness ${paths})
endforeach()
# Messages share packets only if they follow each other closely, which they do not where the sender shares its core.
if(tcp IN_LIST paths)
  set_tests_properties(endpoint.bursts.tcp PROPERTIES RUN_SERIAL ON)
endif()
