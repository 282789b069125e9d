/* Tells the loader, through the environment, which of shunt's libraries to put into a program. */
#pragma once

/* Appends the library `name` to LD_PRELOAD, unless it is there already. */
int libraries_add(const char *name);
/* Removes from LD_PRELOAD the libraries that an outer `shunt run` added. */
int libraries_remove_all(void);
/* Has valgrind, if the program is run under it, pass over what the software device does by design. */
int libraries_add_suppressions(void);
