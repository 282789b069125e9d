add_library(test-support STATIC
  calls.c check.c child.c clock.c environment.c random.c runner.c sockets.c task.c transfer.c usage.c waits.c)
target_include_directories(test-support PUBLIC ..)
target_compile_options(test-support PUBLIC -Wall -Wextra)
target_link_libraries(test-support PUBLIC shunt-rsocket PkgConfig::CMOCKA Threads::Threads ${CMAKE_DL_LIBS})
