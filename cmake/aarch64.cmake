# Cross-builds for AArch64 with Debian's compiler. Pass -DCMAKE_SYSROOT=FOLDER, a folder that .ci/sysroot has filled.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)

if(NOT IS_ABSOLUTE "${CMAKE_SYSROOT}")
  message(FATAL_ERROR "Run `.ci/sysroot FOLDER`, then pass -DCMAKE_SYSROOT= with that folder's absolute path")
endif()

# Programs run here; everything else must come from the sysroot, or the host's copy would hide a missing one.
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(ENV{PKG_CONFIG_PATH} "")
set(ENV{PKG_CONFIG_SYSROOT_DIR} "${CMAKE_SYSROOT}")
set(ENV{PKG_CONFIG_LIBDIR}
    "${CMAKE_SYSROOT}/usr/lib/aarch64-linux-gnu/pkgconfig:${CMAKE_SYSROOT}/usr/share/pkgconfig")
