# What test_costs.py runs under callgrind.
function(cost_program name source)
  add_executable(test-costs-${name} ${source} meter.c)
  target_link_libraries(test-costs-${name} PRIVATE ${ARGN})
  set_target_properties(test-costs-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

cost_program(rsocket sockets.c test-support)
cost_program(preload sockets.c -Wl,--push-state,--no-as-needed shunt-preload -Wl,--pop-state test-support)
cost_program(short_lived short_lived.c -Wl,--push-state,--no-as-needed shunt-preload -Wl,--pop-state test-support)
cost_program(endpoint messages.c test-endpoint-harness)
cost_program(cci cci.c test-cci-support)
