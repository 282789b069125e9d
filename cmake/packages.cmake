# What `make package` makes.
set(CPACK_GENERATOR TGZ)
# Elsewhere there is no list of packages to take the dependencies from.
if(EXISTS /etc/debian_version)
  list(APPEND CPACK_GENERATOR DEB)
endif()

set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_FILE_NAME shunt-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_VENDOR "The shunt project")
set(CPACK_PACKAGE_CONTACT "The shunt project" CACHE STRING "The Maintainer field of the .deb")
set(CPACK_PACKAGE_DESCRIPTION "\
shunt carries a program's traffic over shared memory on one host, RDMA between
hosts that have it, and TCP otherwise. It serves unmodified socket programs,
and those written for rsockets, CCI, rdma_cm and verbs, or its own shunt.h.")
set(CPACK_STRIP_FILES ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
# The RDMA path opens these when it finds a device, so no file names them as a need.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libibverbs1, librdmacm1, ibverbs-providers")
# <shunt/rsocket.h> includes a header from there.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS librdmacm-dev)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_LIST_DIR}/deb/triggers)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

include(CPack)
