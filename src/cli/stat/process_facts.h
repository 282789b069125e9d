/* What /proc and the kernel tell of another process. Each call gives its zero for one that has gone, or that may not be
 * inspected. */
#pragma once

#include "base/off_switch.h"
#include "cli/run/elf_file.h"
#include "cli/stat/snapshot.h"

struct proc_path {
	char text[64];
};

/* A file of the process in /proc: of another of its threads, if the first has exited. */
struct proc_path process_path(pid_t pid, const char *name);
/* As in /proc/PID/comm, and not cleaned. */
void process_read_name(pid_t pid, char name[PROCESS_NAME_MAX]);
/* 0 if the caller may look into the process, or else an errno. */
int process_check_access(pid_t pid);
bool process_has_preload(pid_t pid);
enum linkage process_linkage(pid_t pid);
bool process_has_filter(pid_t pid);
bool process_is_stopped(pid_t pid);
pid_t process_parent(pid_t pid);
uint64_t process_network(pid_t pid);
struct off_switch process_switch(pid_t pid);
/* The variable's value as the process started, for the caller to free; or NULL. Servers that set their title write over
 * these. */
char *process_variable(pid_t pid, const char *name);
