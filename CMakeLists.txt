cmake_minimum_required(VERSION 3.20)
project(shunt VERSION 0.1.0 DESCRIPTION "Traffic over the fastest path there is" LANGUAGES C)

option(SHUNT_TESTS "Build the tests" OFF)
option(SHUNT_WERROR "Treat warnings in src/ as errors" OFF)
option(SHUNT_LTO "Optimise the core across its files, where the compiler is GCC" ON)
set(SHUNT_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# The build tree has the shape of an install prefix, so `shunt run` finds its libraries the same way in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(cmake/requirements.cmake)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

add_compile_definitions(_GNU_SOURCE SHUNT_VERSION="${PROJECT_VERSION}")
if(SHUNT_SANITIZE)
  add_compile_options(-fsanitize=${SHUNT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SHUNT_SANITIZE})
endif()

# Otherwise the umask of whoever installs or packages would decide who can use shunt.
set(CMAKE_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

add_subdirectory(man)
add_subdirectory(src)
add_subdirectory(completions)
install(DIRECTORY include/ DESTINATION include)
# The manual keeps the layout that it has in the source, so that its relative links work.
install(FILES README.md CHANGELOG.md DESTINATION share/doc/shunt)
install(DIRECTORY docs examples DESTINATION share/doc/shunt)
include(cmake/find_package.cmake)
include(cmake/packages.cmake)

if(SHUNT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
