# A user's project, which finds an installed shunt. Each source is in this folder under the name of its pkg-config file.
cmake_minimum_required(VERSION 3.20)
project(consumer LANGUAGES C)

find_package(shunt ${WANTED_VERSION} REQUIRED)

add_executable(shunt shunt.c)
target_link_libraries(shunt PRIVATE shunt::shunt)
add_executable(shunt-rsocket shunt-rsocket.c)
target_link_libraries(shunt-rsocket PRIVATE shunt::rsocket)
add_executable(cci cci.c)
target_link_libraries(cci PRIVATE shunt::cci)
