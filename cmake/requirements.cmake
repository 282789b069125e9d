# Says in words what the compiler would otherwise say in hundreds of errors. docs/reference/requirements.md has the reasons.
include(CheckCSourceCompiles)

function(shunt_require name source complaint)
  check_c_source_compiles("${source}\nint main(void) { return 0; }" ${name})
  if(NOT ${name})
    unset(${name} CACHE) # so that the next run looks again
    message(FATAL_ERROR "${complaint}")
  endif()
endfunction()

shunt_require(SHUNT_HAS_PLATFORM
  "#if !defined __linux__ || !defined __LP64__ || !(defined __x86_64__ || defined __aarch64__)\n#error\n#endif"
  "shunt needs 64-bit Linux on x86-64 or AArch64")
shunt_require(SHUNT_HAS_GLIBC
  "#include <features.h>\n#if !__GLIBC_PREREQ(2, 28)\n#error\n#endif"
  "shunt needs glibc 2.28 or later")
shunt_require(SHUNT_HAS_VERBS
  "#include <infiniband/verbs.h>\nenum ibv_fork_status status = IBV_FORK_DISABLED;"
  "shunt needs the headers of rdma-core 35 or later: install librdmacm-dev (rdma-core-devel on Fedora)")
