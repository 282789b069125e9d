pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# Only a backstop: every case has a deadline of its own, which names the case that hung.
set(SHUNT_TEST_TIMEOUT 3600 CACHE STRING "Seconds for one test program")
# The library starts its service thread again in a forked child, which ThreadSanitizer forbids by default.
set(SHUNT_TEST_ENVIRONMENT "TSAN_OPTIONS=die_after_fork=0:halt_on_error=1:atexit_sleep_ms=0")
# This also keeps frames off the real stack, where a cancelled thread's would be left poisoned and reported later.
list(APPEND SHUNT_TEST_ENVIRONMENT "ASAN_OPTIONS=detect_stack_use_after_return=1")

foreach(folder support stream preload unit endpoint in_place cci)
  add_subdirectory(${folder})
endforeach()

# The campaigns of docs/internals/reliability.md. Each decides for itself which builds it suits.
foreach(folder crashes starvation fuzz network scale model)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

# These run beside programs and libraries that are built without a sanitizer, for this processor.
if(NOT SHUNT_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(rdma)
  add_subdirectory(mock_device)
  add_subdirectory(differential)
  add_subdirectory(costs)
endif()

# A sanitized library cannot be loaded into the system's programs.
if(NOT SHUNT_SANITIZE)
  find_program(PYTEST NAMES pytest-3 pytest HINTS /usr/bin REQUIRED)
  file(GLOB scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */test_*.py)
  list(FILTER scripts EXCLUDE REGEX "^rdma/")
  foreach(script ${scripts})
    string(REGEX REPLACE "^(.*)/test_(.*)\\.py$" "\\1.\\2" name ${script})
    add_test(NAME ${name} COMMAND ${PYTEST} -q -ra -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/${script})
    set_tests_properties(${name} PROPERTIES
      ENVIRONMENT "SHUNT_BUILD=${PROJECT_BINARY_DIR};PYTHONDONTWRITEBYTECODE=1"
      TIMEOUT ${SHUNT_TEST_TIMEOUT})
    # Two ends that spin get on only while both hold a core. Beside other tests they burn several times the processor
    # time, and starve those tests, so a file that imports `spins` runs alone too.
    file(STRINGS ${script} is_alone REGEX "^(pytestmark = .*pytest\\.mark\\.alone|from running import .*spins)")
    if(is_alone)
      set_tests_properties(${name} PROPERTIES RUN_SERIAL ON)
    endif()
  endforeach()
endif()
