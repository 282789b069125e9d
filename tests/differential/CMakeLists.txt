# What test_differential.py drives.
add_executable(test-differential
  actors.c edges.c forms.c kernel.c tracker.c main.c run.c script.c step_processes.c step_sockets.c step_transfers.c
  step_waits.c steps.c transcript.c trial.c
  actor/actor.c actor/buffers.c actor/descriptors.c actor/options.c actor/processes.c actor/reads.c actor/waits.c
  actor/writes.c)
target_include_directories(test-differential PRIVATE .)
target_link_libraries(test-differential PRIVATE Threads::Threads)
# Each form must reach the symbol that it names. All forms share one signature.
target_compile_options(test-differential PRIVATE -Wall -Wextra -Wno-unused-parameter -U_FORTIFY_SOURCE)

add_library(test-differential-faulty MODULE faulty.c)
target_link_libraries(test-differential-faulty PRIVATE ${CMAKE_DL_LIBS})
target_compile_options(test-differential-faulty PRIVATE -Wall -Wextra -U_FORTIFY_SOURCE)

set_target_properties(test-differential test-differential-faulty PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
