# Valgrind's suppressions for the software device, which `shunt run --verbs` names in VALGRIND_OPTS.
set(frames "  ...\n  obj:*/libshunt.so*\n")
set(text "{\n  shunt keeps its objects on lists, which point into them\n  Memcheck:Leak\n")
string(APPEND text "  match-leak-kinds: possible\n${frames}}\n")

set(parameters "socketcall.sendto(msg)" "sendto(msg)" "pwrite64(buf)" "msync(start)" "process_vm_writev(lvec[...])")
foreach(index RANGE 31)
  list(APPEND parameters "sendmsg(msg.msg_iov[${index}])")
endforeach()
foreach(parameter ${parameters})
  string(APPEND text "{\n  a device registers and sends bytes that were never set\n  Memcheck:Param\n  ${parameter}\n${frames}}\n")
endforeach()
file(WRITE ${PROJECT_BINARY_DIR}/lib/shunt0/valgrind.supp "${text}")
