# A mock RDMA device that works between processes, and the shared suites on it. device/main.c says how to run it.
set(library_folder ${CMAKE_CURRENT_BINARY_DIR}/lib)
add_library(test-mock-rdma-core MODULE library/commands.c library/manager.c library/verbs.c)
set_target_properties(test-mock-rdma-core PROPERTIES
  OUTPUT_NAME ibverbs SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${library_folder} C_VISIBILITY_PRESET default)
target_link_libraries(test-mock-rdma-core PRIVATE Threads::Threads)
# Shunt's faces export the same names.
target_link_options(test-mock-rdma-core PRIVATE -Wl,-Bsymbolic)
file(MAKE_DIRECTORY ${library_folder})
file(CREATE_LINK libibverbs.so.1 ${library_folder}/librdmacm.so.1 SYMBOLIC)

add_executable(test-mock-device device/connections.c device/host.c device/main.c device/objects.c device/queues.c)
set_target_properties(test-mock-device PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(test-mock-device PRIVATE LIBRARY_FOLDER="${library_folder}")
add_dependencies(test-mock-device test-mock-rdma-core)
foreach(target test-mock-device test-mock-rdma-core)
  target_include_directories(${target} PRIVATE ..)
  target_compile_options(${target} PRIVATE -Wall -Wextra)
endforeach()
