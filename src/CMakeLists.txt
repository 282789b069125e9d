add_compile_options(-Wall -Wextra -Wconversion $<$<BOOL:${SHUNT_WERROR}>:-Werror>)

# The same search path in the build tree as when installed: CMake would pad it with entries for the current folder.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib")

include(CheckIncludeFile)
check_include_file(rdma/rsocket.h HAVE_RSOCKET_H)
if(NOT HAVE_RSOCKET_H)
  unset(HAVE_RSOCKET_H CACHE)
  message(FATAL_ERROR "<rdma/rsocket.h> is missing: install librdmacm-dev (rdma-core-devel on Fedora)")
endif()

function(shunt_sources variable)
  list(TRANSFORM ARGN APPEND /*.c)
  file(GLOB found CONFIGURE_DEPENDS ${ARGN})
  set(${variable} ${found} PARENT_SCOPE)
endfunction()

# A library that programs load. It is never unloaded, because the service thread and fork handlers outlive dlclose.
function(shunt_library target name version map)
  set(map ${CMAKE_CURRENT_SOURCE_DIR}/${map})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version} LINK_DEPENDS ${map})
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_options(${target} PRIVATE -fno-plt -fno-semantic-interposition)
  target_link_options(${target} PRIVATE LINKER:--version-script=${map} LINKER:-z,nodelete LINKER:-z,now)
  if(NOT SHUNT_SANITIZE)
    target_link_options(${target} PRIVATE LINKER:-z,defs)
  endif()
endfunction()

# For a fast path that crosses files. The objects stay ordinary ones too, so that each test links quickly.
function(shunt_optimise_across_files compiled linked)
  if(SHUNT_LTO AND CMAKE_C_COMPILER_ID STREQUAL GNU AND NOT SHUNT_SANITIZE)
    target_compile_options(${compiled} PRIVATE -flto -ffat-lto-objects)
    target_link_options(${linked} PRIVATE -flto=auto -fno-plt -fno-semantic-interposition)
  endif()
endfunction()

# Installs a library that only `shunt run` loads, so without the name that the linker looks for.
function(shunt_install_preloaded target)
  install(TARGETS ${target} LIBRARY DESTINATION lib NAMELINK_SKIP)
endfunction()

# Installs a library that programs link with: pkg-config knows it by its name, and CMake as shunt::IMPORTED_NAME.
function(shunt_install_linked name imported_name description)
  set_target_properties(${name} PROPERTIES EXPORT_NAME ${imported_name})
  install(TARGETS ${name} EXPORT shunt-targets LIBRARY DESTINATION lib INCLUDES DESTINATION include)
  configure_file(${PROJECT_SOURCE_DIR}/cmake/library.pc.in ${PROJECT_BINARY_DIR}/lib/pkgconfig/${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/lib/pkgconfig/${name}.pc DESTINATION lib/pkgconfig)
endfunction()

add_library(shunt-settings STATIC base/fallback_reason.c base/settings.c base/rsocket_defaults.c base/subnets.c)
target_include_directories(shunt-settings PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})

# Everything below the faces. As objects, so that tests can reach inside.
shunt_sources(core_sources base paths paths/shm paths/rdma paths/tcp setup core/in_place core/stream core/datagram core/endpoint
  core/adapter core/cm core/plain core/plain/table core/plain/session core/plain/wait core/plain/process
  core/plain_rdma)
add_library(shunt-core OBJECT ${core_sources})
target_include_directories(shunt-core PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_compile_options(shunt-core PRIVATE -fno-plt -fno-semantic-interposition)
target_link_libraries(shunt-core PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

add_library(shunt SHARED)
target_link_libraries(shunt PRIVATE shunt-core)
shunt_optimise_across_files(shunt-core shunt)
shunt_library(shunt shunt 0 core/exports.map)
shunt_install_linked(shunt shunt "Messages and one-sided access over the fastest path there is")

shunt_sources(rsocket_sources faces/rsocket)
add_library(shunt-rsocket SHARED ${rsocket_sources})
target_link_libraries(shunt-rsocket PRIVATE shunt)
shunt_library(shunt-rsocket shunt-rsocket 0 faces/rsocket/exports.map)
shunt_install_linked(shunt-rsocket rsocket "rsockets over shared memory or TCP")

shunt_sources(preload_sources faces/preload)
add_library(shunt-preload SHARED ${preload_sources})
# Before glibc 2.34, some functions that the preload goes on to are in librt and libutil.
target_link_libraries(shunt-preload PRIVATE shunt ${CMAKE_DL_LIBS} -Wl,--push-state,--no-as-needed rt util -Wl,--pop-state)
# A sanitizer's runtime calls dlsym and setrlimit before instrumented code can run.
set_source_files_properties(faces/preload/limits.c faces/preload/loader.c faces/preload/symbols.c
  PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
# libc's headers promise that some pointers are not null, and programs pass null all the same.
target_compile_options(shunt-preload PRIVATE -fvisibility=hidden -fno-delete-null-pointer-checks)
target_link_options(shunt-preload PRIVATE LINKER:-Bsymbolic-functions)
shunt_library(shunt-preload shunt-preload 0 faces/preload/exports.map)
shunt_install_preloaded(shunt-preload)

shunt_sources(verbs_sources faces/verbs)
add_library(shunt-verbs SHARED ${verbs_sources})
target_link_libraries(shunt-verbs PRIVATE shunt Threads::Threads ${CMAKE_DL_LIBS})
shunt_library(shunt-verbs shunt-verbs 0 faces/verbs/exports.map)
shunt_install_preloaded(shunt-verbs)
include(CheckStructHasMember)
check_struct_has_member("struct ibv_qp_ex" wr_atomic_write infiniband/verbs.h HAVE_ATOMIC_WRITE)
target_compile_definitions(shunt-verbs PRIVATE $<$<BOOL:${HAVE_ATOMIC_WRITE}>:HAVE_ATOMIC_WRITE>)
include(faces/verbs/device_files.cmake)
include(faces/verbs/valgrind.cmake)

add_subdirectory(faces/cci)
add_subdirectory(cli)
