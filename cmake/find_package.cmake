# What find_package(shunt) reads.
include(CMakePackageConfigHelpers)

install(EXPORT shunt-targets NAMESPACE shunt:: DESTINATION lib/cmake/shunt)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/cmake/shuntConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/shuntConfig.cmake ${PROJECT_BINARY_DIR}/cmake/shuntConfigVersion.cmake
  DESTINATION lib/cmake/shunt)
