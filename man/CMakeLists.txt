# NAME.SECTION.scd becomes share/man/manSECTION/NAME.SECTION, and every other name on its NAME line a link to that.
find_program(SCDOC scdoc)
if(NOT SCDOC)
  message(STATUS "scdoc is missing, so the manual pages are left out")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.scd)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources})

foreach(source ${sources})
  cmake_path(GET source STEM LAST_ONLY page)
  string(REGEX MATCH "[0-9]$" section ${page})
  set(folder ${PROJECT_BINARY_DIR}/share/man/man${section})
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(OUTPUT ${folder}/${page} COMMAND ${SCDOC} < ${source} > ${folder}/${page}
    DEPENDS ${source} COMMENT "Making ${page}" VERBATIM)
  list(APPEND pages ${folder}/${page})
  install(FILES ${folder}/${page} DESTINATION share/man/man${section})

  file(READ ${source} text)
  string(REGEX MATCH "# NAME\n\n([^ ,]+(,[ \n][^ ,]+)*) - " line "${text}")
  string(REGEX MATCHALL "[^, \n]+" names "${CMAKE_MATCH_1}")
  foreach(name ${names})
    if(NOT "${name}.${section}" STREQUAL page)
      file(CONFIGURE OUTPUT ${folder}/${name}.${section} CONTENT ".so man${section}/${page}\n")
      install(FILES ${folder}/${name}.${section} DESTINATION share/man/man${section})
    endif()
  endforeach()
endforeach()

add_custom_target(shunt-man ALL DEPENDS ${pages})
