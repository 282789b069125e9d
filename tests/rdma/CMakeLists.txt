# The programs that the pytest files here drive. `make test-rdma` runs those files; ctest does not.
add_executable(test-rdma-actor actor.c verb_counts.c)
target_link_libraries(test-rdma-actor PRIVATE shunt-rsocket ${CMAKE_DL_LIBS})

add_executable(test-rdma-stock-actor actor.c verb_counts.c)
target_link_libraries(test-rdma-stock-actor PRIVATE rdmacm ${CMAKE_DL_LIBS})

add_executable(test-rdma-raw-client raw_client.c)
target_link_libraries(test-rdma-raw-client PRIVATE rdmacm ibverbs)

add_executable(test-rdma-shared-region shared_region.c)
target_link_libraries(test-rdma-shared-region PRIVATE shunt)

foreach(program test-rdma-actor test-rdma-stock-actor test-rdma-raw-client test-rdma-shared-region)
  target_compile_options(${program} PRIVATE -Wall -Wextra)
  target_include_directories(${program} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  # The providers must find the actor's verbs_set_ops.
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} ENABLE_EXPORTS ON)
endforeach()

add_library(test-rdma-stock-workarounds MODULE stock_workarounds.c)
target_link_libraries(test-rdma-stock-workarounds PRIVATE rdmacm ibverbs ${CMAKE_DL_LIBS})
target_compile_options(test-rdma-stock-workarounds PRIVATE -Wall -Wextra)
set_target_properties(test-rdma-stock-workarounds PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
  C_VISIBILITY_PRESET default)
add_dependencies(test-rdma-stock-actor test-rdma-stock-workarounds)
