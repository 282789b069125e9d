# Where /lib is a link into /usr, this file may be found through it, and the headers would be sought in /include.
get_filename_component(_shunt_folder "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
include("${_shunt_folder}/shunt-targets.cmake")
unset(_shunt_folder)
