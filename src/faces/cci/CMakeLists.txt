pkg_check_modules(INIH REQUIRED IMPORTED_TARGET inih)

shunt_sources(cci_sources . devices)
add_library(cci SHARED ${cci_sources})
target_include_directories(cci PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(cci PRIVATE shunt PkgConfig::INIH Threads::Threads)
shunt_library(cci cci 2 exports.map)
shunt_install_linked(cci cci "The Common Communication Interface, over shunt")

add_executable(cci_info info/main.c)
target_link_libraries(cci_info PRIVATE cci)
install(TARGETS cci_info RUNTIME DESTINATION bin)
