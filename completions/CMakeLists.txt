# Each shell loads one file, so the part that they share is copied into both.
file(READ from_help.sh FROM_HELP)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS from_help.sh)

function(shunt_completion source folder name)
  file(READ ${source} OWN_PART)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  # zsh looks at the first line to learn which command a file completes. To bash it is a comment.
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/${folder}/${name} CONTENT "#compdef shunt\n@FROM_HELP@\n@OWN_PART@" @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${folder}/${name} DESTINATION ${folder})
endfunction()

shunt_completion(bash.sh share/bash-completion/completions shunt)
# Debian's zsh looks in site-functions under /usr/local, but only in vendor-completions under /usr.
shunt_completion(zsh.zsh share/zsh/site-functions _shunt)
if(EXISTS /etc/debian_version)
  shunt_completion(zsh.zsh share/zsh/vendor-completions _shunt)
endif()
